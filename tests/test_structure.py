import ast
import re
import sys
import traceback
from importlib import import_module
from pathlib import Path

import pytest
from torch.optim.optimizer import register_optimizer_step_pre_hook

import stance
from tests.helpers import ROOT, flags_of, python


def test_the_package_imports_no_reference_and_none_of_the_scripts():
    unwanted = re.compile(r"^\s*(import|from) (transformers|sklearn|scipy|chunkipy|chunk|train|eval)\b", re.MULTILINE)
    sources = list((ROOT / "stance").rglob("*.py"))
    assert sources and not [path for path in sources if unwanted.search(path.read_text(encoding="utf-8"))]


ORDER = ["paper", "encoders", "tables", "annotators", "findings", "recipes", "runs", "prediction", "studies"]
ORDER += ["reports", "commands", "api", "cli", "__main__"]
DECLARATIONS = ("stance.commands.flags", "stance.recipes.settings")  # of settings, which any folder may read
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
    return ORDER.index(folder) if folder in ORDER and module not in DECLARATIONS else -1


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


def test_the_paper_needs_no_other_folder():
    needed = {name for name in needed_by(*in_folder("paper")) if name.startswith("stance.")}
    assert {name.split(".")[1] for name in needed} <= {"paper", "console", "files", "numerics", "settings", "typed"}


def test_the_paper_knows_nothing_of_what_goes_beyond_it():
    beyond = re.compile(r"recipe|machine|teacher|\bfolds?\b|stud(y|ies)|upgrade|\bint8", re.IGNORECASE)
    names = set()
    for module in in_folder("paper"):
        for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
            names |= {getattr(node, part, None) for part in ("id", "attr", "arg", "name")} - {None}
    assert len(names) > 300 and not [name for name in names if beyond.search(name)]


def test_only_upgrade_reads_a_records_format():
    readers = {module for module, path in MODULES.items() if '["format"]' in path.read_text(encoding="utf-8")}
    assert readers == {"stance.upgrade"}


def test_no_file_is_over_400_lines():
    assert not [module for module, path in MODULES.items() if path.read_text(encoding="utf-8").count("\n") > 400]


def test_the_top_of_the_package_is_small_and_no_module_hides_a_function():
    assert len(list((ROOT / "stance").glob("*.py"))) <= 11
    assert not {part for module in MODULES for part in module.split(".")} & set(stance.__all__)


def test_only_the_command_line_exits_or_sets_a_variable():
    forbidden = re.compile(r"SystemExit|sys\.exit|os\._exit|os\.environ\.(setdefault|update)|os\.environ\[.*\] =")
    guilty = {module for module, path in MODULES.items() if forbidden.search(path.read_text(encoding="utf-8"))}
    assert guilty == {"stance.__main__", "stance.cli"}


def test_the_papers_path_is_an_evenings_reading(flags, run, tmp_path):
    """What a run really calls between its documents and its weights, and not only what the README lists."""
    called, depths = set(), []
    import_module("stance.commands.training")  # what runs in an import is no part of the path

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

    crossed = [path for path in MODULES.values() if str(path) in called]
    folders = {path.parent.name for path in crossed}
    assert folders <= {"stance", "commands", "tables", "paper", "runs"} and len(crossed) <= 24 and max(depths) <= 7
    assert sum(path.read_text(encoding="utf-8").count("\n") for path in crossed) <= 3500
    listed = {ROOT / file for file in re.findall(r"\]\((stance/\S+\.py)\)", (ROOT / "README.md").read_text("utf-8"))}
    assert {path for path in crossed if path.parent.name == "paper"} <= listed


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
        (r"tables\.(?!options|corpus|folds)", "train eval audit study"),
        (r"tables\.(formats|rows)", "chunk"),
        (r"tables\.(formats|rows)|prediction\.(labelling|labelled_file)", "label"),
        (r"findings\.(corpus|predictions|groups)|reports\.findings", "shares"),
        (r"findings\.(corpus|cells|predictions|regression)", "regress"),
        (r"findings\.(corpus|sheets)", "draw"),
        (r"tables\.(?!options|folds)|annotators\.__init__", "train audit study"),
        (r"tables\.options|annotators|reports\.votes", "audit"),
        (r"paper\.sentences", "train eval study chunk"),
        (r"paper\.hardware", "train eval study"),
        (r"prediction\.(classifier|predictor|evaluation)|tables\.writing", "eval"),
        (r"studies", "study"),
        (r"paper|encoders|recipes\.(?!settings)|runs", "train study"),
        (r"recipes\.settings|tables\.folds", "train"),
    ],
)
def test_each_flag_that_a_message_names_is_one_that_its_commands_take(modules, commands):
    named = {flag for module in MODULES if re.match(rf"stance\.({modules})", module) for flag in flags_in(module)}
    assert named and {command: named - flags_of(command) for command in commands.split()} == dict.fromkeys(
        commands.split(), set()
    )
