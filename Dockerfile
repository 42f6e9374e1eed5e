FROM python:3.13-slim

WORKDIR /app
COPY pyproject.toml README.md ./
COPY stream_learn stream_learn
RUN pip install --no-cache-dir ".[fast,protobuf]" \
    && useradd --create-home learner \
    && install -d -o learner runs
COPY producers producers
COPY consumers consumers

USER learner
# Compiles the default learners' kernels into the image, so that containers start at once.
RUN stream-learn demo --out /tmp/demo && rm -r /tmp/demo
CMD ["stream-learn", "--help"]
