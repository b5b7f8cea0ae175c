import pytest
import torch
from support import ROOT

from speechconf.errors import UsageError
from speechconf.nn import ConformerEncoder, SpeechModel
from speechconf.training.optimization.optimizers import rate_share
from speechconf.training.settings import PRESETS, ScheduleSettings
from speechconf.training.settings_file import read_settings

PATHS = ["output=run", "data.train=a.jsonl", "data.valid=b.jsonl"]


@pytest.fixture
def read(tmp_path):
    def read(text, *overrides):
        (tmp_path / "c.yaml").write_bytes(text.encode())
        return read_settings(str(tmp_path / "c.yaml"), ["model.preset=conformer-s", *PATHS, *overrides])

    return read


def test_values_mean_what_their_setting_needs(read):
    text = "\ufeffoptimizer:\r\n  learning_rate: 1e-3\r\n\r\nactivation_checkpointing: yes\r\nthreads:\r\nloss:\r\n"
    settings = read(text, "augment.speeds=[0.8, 1]", "output=[2027] a: b #1", "data.tokenizer=007")
    assert (settings.optimizer.learning_rate, settings.activation_checkpointing, settings.threads) == (1e-3, True, None)
    assert settings.augment.speeds == (0.8, 1.0)
    assert (settings.output.name, settings.data.tokenizer.name) == ("[2027] a: b #1", "007")


@pytest.mark.parametrize(
    "text", ["schedule:\n\tepochs:\t3\t# Few.\n\t\n", "schedule:\n\xa0\xa0epochs: 3", "schedule.epochs: 3\nschedule:\n"]
)
def test_tabs_hard_spaces_and_dotted_names_mean_what_they_seem_to(read, text):
    assert read(text) == read("schedule:\n  epochs: 3\n")


def test_a_section_on_the_command_line_keeps_the_files_other_settings(read):
    schedule = read("schedule: {kind: Noam, epochs: 3}", "schedule={epochs: 9}").schedule
    assert (schedule.kind, schedule.epochs) == ("noam", 9)


@pytest.mark.parametrize(
    ("text", "override", "message"),
    [
        (
            "seed: 1\nschedule:\n  epoch: 3\n",
            "seed=1",
            r"c.yaml, line 3: there is no setting schedule.epoch. .* schedule.epochs",
        ),
        ("", "Seed=1", r"command line: there is no setting Seed. Do you mean seed"),
        ("epochs: 3", "seed=1", "Do you mean schedule.epochs"),
        ("model:\n  encoder:\n    layer: 2\n", "seed=1", "line 3: there is no setting model.encoder.layer. .*layers"),
        ("model:\n  head:\n    kind: tdt\n    width: 0\n", "seed=1", "line 4: model.head.width is 0"),
        ("", "model.encoder.width=1000000", "the limit is 10,000,000,000"),
        ("", "schedule={epochs:80}", "no setting schedule.epochs:80"),
        ("data: {batch_seconds: 1,200}", "seed=1", "line 1: there is no setting data.200"),
        ("schedule.epochs: 3\nschedule:\n  epochs: 4\n", "seed=1", "line 3: schedule.epochs is set twice"),
        ("", "data.batch_seconds=1e308", "data.batch_seconds is '1e308'"),
        ("", "data.train=[a,b]", "name one path"),
        ("", "model.head=tdt", "that is a section"),
        ("", "optimizer.betas=[0.9]", "wrong number of values"),
        ("", "augment.speeds=0.9,1.1", "write a list"),
        pytest.param("# A remark.\n" * 10_000, "seed=1", "over 100,000 characters", id="long"),
        ("seed: 1\nthreads: 2\nseed: 2\n", "seed=1", "line 3: seed is set twice"),
        ("\nschedule: {epochs: many}\n", "seed=1", "line 2: schedule.epochs is 'many'"),
        ("", "optimizer.learning_rate=nan", "optimizer.learning_rate is 'nan'"),
        ("", "seed=1.5", "seed is '1.5'"),
        ("", "seed", "Write key=value"),
        ("", "data.valid=", "data.valid"),
        ("schedule:\n  kind: noam\n\tepochs: 3\n", "seed=1", "line 3: not valid YAML"),
        ('output: "C:\\UFFFFFFFF"', "seed=1", "not valid YAML"),
        ('output: "C:\\U00FFFFFF"', "seed=1", "not valid YAML"),
        ("- a\n", "seed=1", "holds no settings"),
        ("a: &a [*a]\n", "seed=1", "not valid YAML|at most"),
        ("seed: !!python/object/apply:os.getpid []\n", "threads=1", "seed is"),
    ],
)
def test_a_mistake_is_named_with_its_place(read, text, override, message):
    with pytest.raises(UsageError, match=message):
        read(text, override)


def test_what_is_missing_is_named():
    with pytest.raises(UsageError, match=r"(?s)output is not set.*data.train is not set"):
        read_settings("conformer-s")
    with pytest.raises(UsageError, match=r"no file conformer-z.*conformer-s"):
        read_settings("conformer-z")


TRAINING_CONFIGS = sorted(set(ROOT.glob("recipes/*/conf/*.yaml")) - set(ROOT.glob("recipes/finetune/conf/*")))


@pytest.mark.parametrize("path", TRAINING_CONFIGS, ids=lambda path: path.stem)
def test_every_recipe_config_is_valid(path):
    settings = read_settings(str(path), PATHS)
    labelled = settings.model.head.get("kind") == "classifier"
    config = settings.model.config(None, {"labels": ("a", "b")} if labelled else {"vocabulary_size": 9})
    assert config.encoder is None or config.encoder.conv_norm == "layer"


@pytest.mark.parametrize(("preset", "millions"), [("conformer-s", 8.7), ("conformer-m", 27.3), ("conformer-l", 115.1)])
def test_preset_sizes(preset, millions):
    with torch.device("meta"):
        count = sum(weight.numel() for weight in ConformerEncoder(PRESETS[preset]).parameters())
    assert count / 1e6 == pytest.approx(millions, abs=0.1)


@pytest.mark.parametrize(("size", "millions"), [("s", 10.3), ("m", 30.7), ("l", 118.8)])
def test_the_transducers_are_of_the_papers_sizes(size, millions):
    settings = read_settings(str(ROOT / f"recipes/librispeech/conf/transducer-{size}.yaml"), PATHS)
    with torch.device("meta"):
        model = SpeechModel(settings.model.config(None, {"vocabulary_size": 1024}))
    assert sum(weight.numel() for weight in model.parameters()) / 1e6 == pytest.approx(millions, rel=0.03)


def test_schedules():
    noam, cosine = (ScheduleSettings(kind=kind, warmup_steps=100) for kind in ("noam", "cosine"))
    assert [rate_share(noam, step, 1000) for step in (0, 99, 399)] == [0.01, 1, 0.5]
    assert [rate_share(cosine, step, 1100) for step in (49, 100, 600, 1099)] == pytest.approx(
        [0.5, 1, 0.5, 0], abs=1e-4
    )


def test_a_warm_up_longer_than_the_run_shrinks_with_it():
    assert rate_share(ScheduleSettings(kind="noam", warmup_steps=10_000), 9, total_steps=40) == 1
    assert rate_share(ScheduleSettings(warmup_steps=10_000), 0, total_steps=1) == 1
