"""The `--help` of a command with many flags: those of a first run, and then the rest by job."""

from typing import Any

from typer.core import TyperCommand

_USUAL = "Usual options"
_FIRST = {
    "learn": "--target --out --time --id --ignore --until-end --config --json",
    "produce": "--target --format --rate --partitions --json",
    "fit": "--target --model --out --ignore --json",
    "predict": "--model --explain --id",
    "forecast": "--key --model",
    "preview": "--target --json",
    "compare": "--holdout --window --every --json",
    "serve": "--port --host --token --write --config",
}
_JOBS = {
    "What to predict": "--target --task --positive --horizon --quantiles --threshold --alert-rate",
    "Models": "--model --incumbent --formula --start --fresh --raw --max-features --allow-pickle",
    "Which columns count": "--columns --ignore --new-columns --id --time --weight --variance",
    "Keys and derived features": "--by --max-keys --feature --features-from --join",
    "Late labels": "--delay --labels --label-time --label-wait --default-label --max-waiting",
    "Where to start and stop": "--from --offset --skip --allow-gaps --until-end --until-rows",
    "Outputs and snapshots": "--predictions --dead-letters --exactly-once --snapshot-every --keep",
    "Running in production": "--group --metrics-port --metrics-host --batch-size --no-follow --no-token",
    "How values are read": "--categorical --numeric --text --missing --decimal --dates --timezone",
    "How a file is read": "--sheet --header --delimiter --quote --encoding",
    "Kafka": "--kafka-option --schema-registry --schema",
}
_OTHER = "Other options"


class GroupedHelp(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        if self.name not in _FIRST:
            return super().format_options(ctx, formatter)
        shown = {it: record for it in self.get_params(ctx) if (record := it.get_help_record(ctx))}
        flags = {it.opts[0]: record for it, record in shown.items() if it.param_type_name == "option"}
        sections = {"Arguments": [record for it, record in shown.items() if it.param_type_name == "argument"]}
        for title, names in ({_USUAL: _FIRST[self.name]} | _JOBS).items():
            sections[title] = [flags.pop(name) for name in names.split() if name in flags]
        sections[_OTHER] = list(flags.values())
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)
        return None
