import ast
import re
import sys
import traceback
from pathlib import Path

import pytest
from torch.optim.optimizer import register_optimizer_step_pre_hook

import stance
from tests.helpers import ROOT, flags_of, python


def test_the_package_imports_no_reference_and_none_of_the_scripts():
    unwanted = re.compile(r"^\s*(import|from) (transformers|sklearn|scipy|chunkipy|chunk|train|eval)\b", re.MULTILINE)
    sources = list((ROOT / "stance").rglob("*.py"))
    assert sources and not [path for path in sources if unwanted.search(path.read_text(encoding="utf-8"))]


ORDER = [
    "paper",
    "tables",
    "text",
    "annotators",
    "scoring",
    "findings",
    "model",
    "training",
    "runs",
    "prediction",
    "studies",
]
ORDER += ["reports", "commands", "api", "cli", "__main__"]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in sorted((ROOT / "stance").rglob("*.py"))
}


def imports(module):
    """Every module that it names, inside functions too."""
    found = set()
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            inner = {f"{node.module}.{alias.name}" for alias in node.names} & MODULES.keys()
            found |= inner or {node.module}
    return {name for name in found if name.partition(".")[0] not in sys.stdlib_module_names}


def height(module):
    folder = module.split(".")[1]
    return ORDER.index(folder) if folder in ORDER and module != "stance.commands.flags" else -1


def test_a_folder_imports_only_from_those_above_it():
    folders = {path.parent.name for path in (ROOT / "stance").glob("*/__init__.py")}
    assert folders <= set(ORDER)
    pairs = [(a, b) for a in MODULES.keys() - {"stance.__init__"} for b in imports(a) if b.startswith("stance.")]
    assert len(pairs) > 100 and [(a, b) for a, b in pairs if height(b) > height(a)] == []


def needed_by(*modules):
    """Directly or not."""
    needed, waiting = set(), set(modules)
    while waiting:
        needed |= waiting
        waiting = {name for module in waiting & MODULES.keys() for name in imports(module)} - needed
    return needed


def in_folder(*folders):
    return [module for module in MODULES if module.split(".")[1] in folders]


def test_audit_and_findings_involve_no_run():
    assert max(
        height(name) for name in needed_by(*in_folder("annotators", "findings")) & MODULES.keys() - {"stance.__init__"}
    ) == ORDER.index("findings")


def test_pages_never_import_torch():
    result = python("-c", f"import sys, {', '.join(in_folder('reports'))}; print('torch' in sys.modules)")
    assert result.stdout == "False\n", result.stderr


def test_scoring_needs_numpy_alone():
    used = {name for module in MODULES if module.startswith("stance.scoring.") for name in imports(module)}
    assert {name for name in used if not name.startswith("stance.scoring.")} == {
        "numpy",
        "stance.annotators",
        "stance.numerics",
        "stance.paper.scoring",
    }


def test_the_encoder_needs_only_torch_and_its_neighbours():
    needed = needed_by("stance.model.bert")
    assert {name for name in needed if not name.startswith(("torch", "numpy"))} == {
        f"stance.model.{name}" for name in ("bert", "attention", "kernels", "packed", "groups")
    }


def test_the_top_of_the_package_is_small_and_no_module_hides_a_function():
    assert len(list((ROOT / "stance").glob("*.py"))) <= 9
    assert not {part for module in MODULES for part in module.split(".")} & set(stance.__all__)


def test_only_the_command_line_exits_or_sets_a_variable():
    forbidden = re.compile(r"SystemExit|sys\.exit|os\._exit|os\.environ\.(setdefault|update)|os\.environ\[.*\] =")
    guilty = {module for module, path in MODULES.items() if forbidden.search(path.read_text(encoding="utf-8"))}
    assert guilty == {"stance.__main__", "stance.cli"}


def test_the_papers_path_is_an_evenings_reading(flags, run, tmp_path):
    """What a run really calls between its documents and its weights, and not only what the README lists."""
    section = (ROOT / "README.md").read_text(encoding="utf-8").partition("## The code")[2].partition("\nAround")[0]
    listed = set(re.findall(r"\]\((stance/\S+\.py)\)", section))
    called, depths = set(), []

    def watch(frame, event, _):
        if event == "call" and frame.f_code.co_name != "<module>":
            called.add(frame.f_code.co_filename)

    def at_a_step(*_):
        depths.append(sum(Path(frame.filename).is_relative_to(ROOT / "stance") for frame in traceback.extract_stack()))

    with register_optimizer_step_pre_hook(at_a_step):
        sys.setprofile(watch)
        try:
            run("train", *flags, "--chunk", "--epochs", 1, "--out", tmp_path)
        finally:
            sys.setprofile(None)

    def lines(files):
        return sum(len((ROOT / file).read_text(encoding="utf-8").splitlines()) for file in files)

    crossed = {path.relative_to(ROOT).as_posix() for path in MODULES.values() if str(path) in called}
    skipped = {file for file in crossed if "A student can skip" in (ROOT / file).read_text(encoding="utf-8")}
    method = {file for file in crossed - skipped if file.split("/")[1] in ("text", "model", "training")}
    print(f"{len(crossed)} files of {lines(crossed):,} lines; the method, {len(method)} of {lines(method):,}")
    assert len(listed) >= 7 and lines(listed) <= 850 and max(depths) <= 7
    assert {file for file in listed if "scoring" not in file} <= method and lines(method) <= 1900


def flags_in(module):
    """Those in its messages, apart from any that is said to be another command's."""
    tree = ast.parse(MODULES[module].read_text(encoding="utf-8"))
    docstrings = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    texts = [
        n.value
        for n in ast.walk(tree)
        if isinstance(n, ast.Constant) and isinstance(n.value, str) and id(n) not in docstrings
    ]
    return set(re.findall(r"(?<!train's )(?<!torchrun's )--[a-z][a-z-]+", " ".join(texts)))


@pytest.mark.parametrize(
    "modules, commands",
    [
        (r"tables\.(?!options|corpus)", "train eval audit study"),
        (r"tables\.(formats|rows)", "chunk"),
        (r"tables\.(formats|rows)|prediction\.(labelling|labelled_file)", "label"),
        (r"findings\.(corpus|predictions|groups)|reports\.findings", "shares"),
        (r"findings\.(corpus|cells|predictions|regression)", "regress"),
        (r"findings\.(corpus|sheets)", "draw"),
        (r"tables\.(?!options)|annotators\.__init__", "train audit study"),
        (r"tables\.options|annotators|reports\.votes", "audit"),
        (r"text\.sentences", "train eval study chunk"),
        (r"model\.(hardware|pretrained)", "train eval study"),
        (r"prediction\.(warnings|classifier|predictor|evaluation|selection)|tables\.writing", "eval"),
        (r"studies", "study"),
        (r"text|model|training|runs", "train study"),
    ],
)
def test_each_flag_that_a_message_names_is_one_that_its_commands_take(modules, commands):
    named = {flag for module in MODULES if re.match(rf"stance\.({modules})", module) for flag in flags_in(module)}
    assert named and {command: named - flags_of(command) for command in commands.split()} == dict.fromkeys(
        commands.split(), set()
    )
