"""torch's private names change between releases, so ptiming/torch_adapter/ alone may know them."""

import ast
import re
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "ptiming"
PRIVATE = re.compile(r"_[A-Za-z]\w*")
PATH_IN_TORCH = re.compile(r"\btorch(?:[./:]\w+)*?[./:]_[A-Za-z]\w*")


def read(source):
    """The paths to private parts of torch, the other private names used, and those defined."""
    texts, own = set(), set()
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Name(name) | ast.FunctionDef(name) | ast.ClassDef(name):
                own.add(name)
            case ast.Attribute(ast.Name("self"), name):
                own.add(name)
            case ast.Attribute(_, name) if name.startswith("_"):
                texts.add(ast.unparse(node))
            case ast.Constant(str(text)) if " " not in text:  # A sentence may advise one.
                texts.add(text)
            case ast.Import(names) | ast.ImportFrom(_, names):
                texts |= {f"{getattr(node, 'module', '')}.{alias.name}" for alias in names}
    paths = {path for text in texts for path in PATH_IN_TORCH.findall(text)}
    ends = (text.rpartition(".")[2] for text in texts if not PATH_IN_TORCH.search(text))
    return paths, set(filter(PRIVATE.fullmatch, ends)), own


def test_only_the_adapter_knows_them():
    files = {
        path.relative_to(PACKAGE).as_posix(): read(path.read_bytes())
        for path in PACKAGE.rglob("*.py")
    }
    ours = set().union(*(own for _, _, own in files.values()))
    adapter = [files.pop(name) for name in list(files) if name.startswith("torch_adapter/")]
    torchs = set().union(*(used for _, used, _ in adapter)) - ours
    assert {"_orig_mod", "_modules"} <= torchs
    strays = {name: paths | (used & torchs) for name, (paths, used, _) in files.items()}
    assert {name: found for name, found in strays.items() if found} == {}


@pytest.mark.parametrize(
    ("source", "found"),
    [
        ("torch._C._get_tracing_state()", {"torch._C"}),
        ("import torch.utils._pytree", {"torch.utils._pytree"}),
        ("from torch import _dynamo", {"torch._dynamo"}),
        ("sys.modules['torch._inductor.config']", {"torch._inductor"}),
        ("model._orig_mod", {"_orig_mod"}),
        ("getattr(model, '_orig_mod')", {"_orig_mod"}),
        ("torch.__version__, self._orig_mod, 'Unset torch._dynamo.config.disable.'", set()),
    ],
)
def test_each_way_to_spell_one_is_seen(source, found):
    paths, used, _ = read(source)
    assert paths | used == found
