"""Sharing partitions through a consumer group on a real broker."""

import signal
import subprocess
import sys

from stream_learn.streams.kafka.group import Membership
from tests.broker import admin, create_topic, send_raw
from tests.streams.topics import committed, pairs, until

QUICK = {"session.timeout.ms": "2000", "heartbeat.interval.ms": "200"}
ALL = frozenset(range(4))
WORKER = f"""
import sys
from stream_learn.streams.kafka.group import Membership
with Membership(sys.argv[1], sys.argv[2], {QUICK}) as member:
    owned = frozenset()
    while True:
        if (now := member.poll()) != owned:
            print(len(owned := now), flush=True)
"""


def test_members_share_partitions_and_commit_their_own(topic):
    group = create_topic(topic, 4).rpartition("/")[2]
    send_raw(topic, pairs(range(4)), partition=[0, 1, 2, 3])
    with Membership(topic, group, QUICK) as first:
        until(lambda: first.poll() == ALL)
        with Membership(topic, group, QUICK) as second:
            sizes = []
            until(lambda: sizes.append(len(first.poll())) or len(second.poll()) == 2)
            assert min(sizes) == 2  # what did not have to move was never taken away
            theirs = second.poll()
            assert first.poll() == ALL - theirs
            second.commit(dict.fromkeys(ALL, (1, 0)))
        assert committed(topic, group) == {(group, partition): 1 for partition in theirs}
        until(lambda: first.poll() == ALL)
        with admin(topic) as (client, name):
            client.create_partitions({name: 5})
        until(lambda: first.poll() == ALL | {4})


def test_a_frozen_member_loses_its_partitions_and_joins_again(topic):
    group = create_topic(topic, 4).rpartition("/")[2]
    with subprocess.Popen([sys.executable, "-c", WORKER, topic, group], stdout=subprocess.PIPE) as worker:
        try:
            assert worker.stdout.readline() == b"4\n"
            worker.send_signal(signal.SIGSTOP)
            with Membership(topic, group, QUICK) as member:
                until(lambda: member.poll() == ALL)
                worker.send_signal(signal.SIGCONT)
                until(lambda: len(member.poll()) == 2)
                assert worker.stdout.readline() == b"0\n"
                assert worker.stdout.readline() == b"2\n"
        finally:
            worker.kill()
