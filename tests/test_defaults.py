"""Passing a default is the same as leaving it out, and empty lists work."""

import inspect

import numpy as np
import pytest

import gtnpy as gtn
from gtnpy import criterion, speech
from gtnpy.core.signature import Signature


def checked_functions():
    modules = [gtn, criterion, speech, pytest.importorskip("gtnpy.torch")]
    for thing in [getattr(module, name) for module in modules for name in module.__all__]:
        methods = vars(thing).values() if inspect.isclass(thing) else [thing]
        for function in methods:
            if hasattr(function, "__wrapped__") and inspect.unwrap(function) is not function:
                yield inspect.unwrap(function)


def test_every_default_converts_to_itself():
    wrong = []
    count = 0
    for function in checked_functions():
        if function.__name__ in ("__repr__", "to_tensor"):
            continue
        form = Signature(function)
        for name, default, convert in zip(form.names, form.defaults, form.converters, strict=True):
            if default is not form.REQUIRED:
                count += 1
                if convert(default) != default:
                    wrong.append((form.function, name))
    assert count > 100 and not wrong


def test_none_for_what_is_none_by_default():
    assert gtn.linear_graph(2, 3, device=None).calc_grad
    assert gtn.scalar_graph(1, device=None).calc_grad
    decoder = speech.Decoder(["<blank>", "a"], lm=None, lexicon=None, hotwords=None)
    assert decoder.decode(np.log([[0.1, 0.9]])).text == "a"


def test_empty_lists():
    g = gtn.scalar_graph(1)
    assert gtn.backward([]) is None
    assert gtn.backward([], []) is None
    assert gtn.remove([]) == gtn.compose([], [g]) == gtn.add([g], []) == []
    assert criterion.ctc_loss([], [], 0) == criterion.asg_loss([], [g], []) == []
    assert gtn.grad(g, []) == criterion.LabelPrior(3)([]) == []


def test_an_empty_batch_of_tensors():
    torch = pytest.importorskip("torch")
    scores = torch.zeros(4, 0, 3)
    for loss in (gtn.torch.ASGLoss(3), gtn.torch.STCLoss(), gtn.torch.TransducerLoss(["a", "b"])):
        loss.reduction = "sum"
        assert loss(scores, []).item() == 0
    assert gtn.torch.forced_align(scores.transpose(0, 1), [])[0].shape == (0, 4)
