"""Everything is freed when its last name goes, without the cycle collector."""

import gc
import io
import sysconfig
import weakref
from importlib.resources import files

import numpy as np
import pytest
from laws import LAWS, frames, graph
from reference import run_python

import gtnpy as gtn
from gtnpy import criterion, speech
from gtnpy.graph import snapshot

# Without the GIL, what a worker made is freed only when that worker next runs.
NUM_THREADS = 1 if sysconfig.get_config_var("Py_GIL_DISABLED") else 2
DATA = files("gtnpy") / "data"
MODEL = b"\\data\\\nngram 1=4\n\\1-grams:\n-1 <s>\n-1 </s>\n-1 go\n-1 ten\n\\end\\\n"


@pytest.fixture(autouse=True, scope="module")
def quick_collections():
    """Each collection would otherwise walk through all of torch's and Numba's objects."""
    gc.freeze()
    yield
    gc.unfreeze()


def assert_freed(work):
    """`work` returns its inputs and results. None may outlive it, and no cycle may be left."""
    work()  # Compiling and importing do leave cycles.
    gc.collect()
    gc.disable()
    try:
        references = [weakref.ref(each) for each in watched(work())]
        alive = [type(reference()).__name__ for reference in references if reference() is not None]
        assert references and not alive
        assert gc.collect() == 0
    finally:
        gc.enable()


def watched(things):
    for thing in things:
        yield thing
        if isinstance(thing, gtn.Graph) and thing.calc_grad:
            yield snapshot(thing).node


def trained(function, *graphs):
    result = function(*graphs)
    gtn.backward(result, retain_graph=True)
    return [result, *graphs, *(g.grad() for g in graphs if g.is_grad_available())]


@pytest.mark.parametrize("way", ["unused", "backward", "list", "parallel_map", "second order"])
@pytest.mark.parametrize("law", LAWS.values(), ids=LAWS)
def test_every_op(law, way, threads):
    threads(NUM_THREADS)

    def work():
        operands = law.operands(np.float32)
        if way == "unused":
            return [*operands, law(*operands)]
        if way == "list":
            results = law(*[[g, g] for g in operands])
            gtn.backward(results)
            return [*operands, *results]
        if way == "parallel_map":
            return [*gtn.parallel_map(lambda _: trained(law, *operands)[0], range(3)), *operands]
        if way == "second order":
            return [*operands, *gtn.grad(law(*operands), operands, create_graph=True)]
        return trained(law, *operands)

    assert_freed(work)


class Doubled(gtn.Function):
    def forward(self, g):
        self.operand = g
        self.result = gtn.scale(g, 2)
        return self.result

    def backward(self, delta):
        return gtn.scale(delta, 2)


def bigram():
    return criterion.ngram_graph(3, 2)


def failing(g):
    with pytest.raises(RuntimeError):
        gtn.parallel_map(gtn.negate, [g, g])
    return g


def misused(g):
    for call in (gtn.backward, gtn.remove):
        with pytest.raises(TypeError):
            call([g, 3])
    return g


OTHERS = {
    "determinize": lambda e: gtn.determinize(e.detach()),
    "minimize": lambda e: gtn.minimize(e.detach()),
    "beam": lambda e: gtn.compose(e, graph(0, np.float32), beam=5),
    "Function": Doubled.apply,
    "checkpoint": lambda e: gtn.checkpoint(gtn.forward_score, e),
    "an error in a task": failing,
    "an argument of the wrong type": misused,
    "asg_loss": lambda e: criterion.asg_loss(e, bigram(), [1]),
    "stc_loss": lambda e: criterion.stc_loss(e, [1], 0),
    "otc_loss": lambda e: criterion.otc_loss(e, [1], 0, 2),
    "rnnt_loss": lambda e: criterion.rnnt_loss(e, [1], 0),
    "mmi_loss": lambda e: criterion.mmi_loss(e, gtn.chain_graph([1, 2]), bigram()),
    "transducer_loss": lambda e: criterion.transducer_loss(e, "ab", pieces=["a", "b"]),
    "LabelPrior": lambda e: criterion.LabelPrior(3)(e),
}


@pytest.mark.parametrize("name", OTHERS)
def test_losses_and_other_ops(name, threads):
    threads(NUM_THREADS)
    assert_freed(lambda: trained(OTHERS[name], frames(0, np.float32)))


def test_no_op_is_left_out():
    give_no_graph = {"equal", "isomorphic", "rand_equivalent", "origins"}
    ops = {
        name
        for name in gtn.__all__
        if getattr(getattr(gtn, name), "__module__", "").startswith("gtnpy.ops")
        and not name.endswith("_graph")
    }
    losses = {name for name in criterion.__all__ if name.endswith("_loss")}
    covered = {name.split()[0] for name in [*LAWS, *OTHERS]}
    assert (ops | losses) - give_no_graph <= covered


def streamed(decoder, scores):
    stream = decoder.stream()
    stream.feed(scores)
    stream.partial()
    stream.finish()
    return stream


SPEECH = {
    "decode": lambda decoder, scores: decoder.decode(scores),
    "nbest": lambda decoder, scores: decoder.nbest(scores, 3),
    "lattice": lambda decoder, scores: trained(decoder.lattice, gtn.emissions_graph(scores)),
    "stream": streamed,
}


@pytest.mark.parametrize("name", [*SPEECH, "align"])
def test_decoders_and_the_aligner(name):
    def work():
        tokens = speech.Tokens.load(DATA / "vocab.json")
        scores = loaded.copy()
        lm = speech.NgramLM.load(io.BytesIO(MODEL))
        lexicon = speech.Lexicon({"go": ["G O"], "ten": ["T E N"]})
        decoder = speech.Decoder(tokens, lm=lm, lexicon=lexicon, hotwords=["meters"])
        if name == "align":
            speech.align(scores, "go forward ten meters", tokens, lexicon=lexicon)
        else:
            SPEECH[name](decoder, scores)
        return tokens, scores, lm, lexicon, decoder

    loaded = np.load(DATA / "misc-goforward.npy")
    assert_freed(work)


def tensor_losses():
    torch = pytest.importorskip("torch")
    import gtnpy.torch as gt

    targets, lengths = [[1, 2], [2, 1]], ([4, 4], [2, 2])

    def own(scores):
        emissions = gt.emissions_graphs(scores)
        return gt.to_tensor(gtn.parallel_map(gtn.forward_score, emissions))

    def mmi(scores):
        loss = gt.MMILoss(bigram(), learn=True)
        return loss(scores, [gtn.intersect(gtn.chain_graph([1] * 4), loss.denominator)] * 2)

    def twice(scores):
        loss = gt.ctc_loss(scores, targets, *lengths)
        return torch.autograd.grad(loss, scores, create_graph=True)[0].square()

    return {
        "ctc": lambda x: gt.ctc_loss(x, targets, *lengths),
        "rnnt": lambda x: gt.rnnt_loss(x.reshape(2, 2, 2, 3), [[1], [1]], [2, 2], [1, 1]),
        "asg": lambda x: gt.ASGLoss(3)(x, targets),
        "stc": lambda x: gt.STCLoss()(x, targets),
        "transducer": lambda x: gt.TransducerLoss(["a", "b"], order=2)(x, ["ab", "b"]),
        "forced_align": lambda x: gt.forced_align(x.transpose(0, 1), targets)[1],
        "prior": lambda x: gt.LabelPrior(3)(x),
        "mmi": mmi,
        "own": own,
        "twice": twice,
    }


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize(
    "name",
    ["ctc", "rnnt", "asg", "stc", "transducer", "forced_align", "prior", "mmi", "own", "twice"],
)
def test_losses_on_tensors(name, backward, threads):
    function = tensor_losses()[name]
    import torch

    threads(NUM_THREADS)

    def work():
        memory = np.zeros((4, 2, 3), np.float32)
        logits = torch.from_numpy(memory).requires_grad_()
        loss = function(logits)
        if backward:
            loss.sum().backward()
        return memory, logits, loss

    assert_freed(work)


def test_a_tensor_that_was_copied_need_not_outlive_the_forward_pass():
    """In half precision or on a GPU, the losses work on a copy."""
    torch = pytest.importorskip("torch")
    logits = torch.zeros(4, 2, 3, requires_grad=True).half()
    reference = weakref.ref(logits)
    loss = gtn.torch.ctc_loss(logits, [[1], [1]], [4, 4], [1, 1])
    graphs = gtn.torch.emissions_graphs(logits)
    del logits
    assert reference() is None
    assert loss.requires_grad and graphs[0].calc_grad


def test_a_sum_over_cycles_leaves_nothing_with_the_thread_that_ran_it():
    """SciPy leaks LU factors that another thread frees, and then fails as their own thread ends."""
    code = """
        import threading
        import gtnpy as gtn
        g = gtn.Graph.from_arrays([0, 1], [1, 0], [0, 0], None, [0, -0.01], start=[0], accept=[1])
        done = threading.Event()
        def work():
            score = gtn.push(g)
            gtn.backward(score, retain_graph=True)
            scores.append(score)
            del score
            done.set()
            threading.Event().wait()
        scores = []
        threading.Thread(target=work, daemon=True).start()
        assert done.wait(200)
        scores.clear()
        print("freed")
    """
    assert run_python(code) == "freed"
