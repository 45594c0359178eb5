import os
import re
import threading
import time
import weakref

import numpy as np
import pytest
from reference import gradient, make, random_graph, run_python

import gtnpy as gtn
from gtnpy.graph import snapshot


def test_map_keeps_the_order_and_really_uses_threads(threads):
    threads(3)
    together = threading.Barrier(3, timeout=30)
    assert gtn.parallel_map(lambda word: (together.wait(), word)[1], iter("abc")) == ["a", "b", "c"]
    assert gtn.get_num_threads() == 3


def test_for_takes_any_integers():
    for ints in ([2, 1], range(1, 3), np.array([1, 2]), (i for i in (1, 2))):
        seen = []
        assert gtn.parallel_for(seen.append, ints) is None
        assert sorted(seen) == [1, 2]
    with pytest.raises(TypeError, match=re.escape("argument 2 (ints), item 1, must be an integer")):
        gtn.parallel_for(print, [1, 2.5])


@pytest.mark.parametrize("count", [1, 4])
def test_all_items_run_and_the_earliest_error_is_raised(threads, count):
    threads(count)
    seen, x = [], gtn.scalar_graph(0)

    def task(i):
        time.sleep(0.05 * (i == 5))
        seen.append(i)
        gtn.backward(x)
        if i in (1, 5):
            raise KeyError(i) if i == 1 else OSError()

    with pytest.raises(KeyError):
        gtn.parallel_for(task, range(8))
    assert sorted(seen) == list(range(8)) and x.grad().item() == 8


def shared_gradient(style):
    rng = np.random.default_rng(0)
    shared = make([(0, 0, label, rng.normal()) for label in range(50)])
    emissions = [
        gtn.emissions_graph(rng.normal(size=(n, 50)).astype("f")) for n in rng.integers(9, 900, 24)
    ]
    seen = []

    def loss(e):
        return gtn.forward_score(gtn.intersect(e, shared))

    def task(e):
        gtn.backward(loss(e))
        return gradient(shared).tobytes()

    if style == "list":
        gtn.backward(gtn.forward_score(gtn.intersect(emissions, [shared])))
    elif style == "one pass":
        gtn.backward(gtn.union(gtn.parallel_map(loss, emissions)))
    else:
        seen = gtn.parallel_map(task, emissions)
    return gradient(shared).tobytes(), *seen


@pytest.mark.parametrize("style", ["list", "one pass", "tasks"])
def test_shared_gradients_have_the_same_bits_on_any_number_of_threads(threads, style):
    found = set()
    for count in (1, 2, 2, 3, 8, 8):
        threads(count)
        found.add(shared_gradient(style))
    assert len(found) == 1


def test_a_task_sees_and_can_edit_its_own_gradients():
    shared, own = gtn.scalar_graph(0), [gtn.scalar_graph(0) for _ in range(4)]
    gtn.backward(shared, gtn.scalar_graph(100))
    gtn.backward(own[3])

    def task(i):
        gtn.backward(gtn.add(shared, own[i]), gtn.scalar_graph(i + 1))
        if i == 0:
            own[i].zero_grad()
            assert not own[i].is_grad_available()
        else:
            own[i].grad().set_weights([-own[i].grad().item()])
        return shared.grad().item()

    assert gtn.parallel_map(task, range(4)) == [101, 102, 103, 104]
    assert shared.grad().item() == 110 and not own[0].is_grad_available()
    assert [g.grad().item() for g in own[1:]] == [-2, -3, -5]


def test_a_task_that_reads_or_replaces_an_older_gradient():
    infinite, edited = gtn.scalar_graph(0), gtn.scalar_graph(0)
    gtn.backward([infinite, edited], [gtn.scalar_graph(np.inf), gtn.scalar_graph(10)])

    def task(i):
        gtn.backward([infinite, edited])
        infinite.grad(), edited.grad().set_weights([0.0])
        gtn.backward([infinite, edited])

    gtn.parallel_for(task, range(3))
    assert (infinite.grad().item(), edited.grad().item()) == (np.inf, 1)


def test_finished_tasks_do_not_keep_their_graphs(threads):
    threads(1)
    nodes = []

    def task(i):
        x = gtn.scalar_graph(0)
        gtn.backward(gtn.negate(x))
        nodes.append(weakref.ref(snapshot(x).node))
        return sum(node() is not None for node in nodes)

    assert max(gtn.parallel_map(task, range(50))) <= 2


def test_nested_calls_and_no_grad(threads):
    threads(4)
    x = gtn.scalar_graph(1)

    def outer(i):
        gtn.parallel_for(lambda j: gtn.backward(gtn.negate([x, x])), range(8))

    gtn.parallel_for(outer, range(8))
    assert x.grad().item() == -128
    with gtn.no_grad():
        assert not any(
            gtn.parallel_map(lambda i: time.sleep(0.01) or gtn.negate(x).calc_grad, range(8))
        )


def test_threads_share_a_graph_that_was_just_built(threads):
    threads(4)
    for _ in range(5):
        g = make([(node, node + 1, 0, 1.0) for node in range(20_000)])
        assert (
            gtn.parallel_map(lambda i, g=g: gtn.forward_score(g).item(), range(4)) == [20_000] * 4
        )


def test_list_forms_broadcast():
    one, many = gtn.scalar_graph(1), [gtn.scalar_graph(i) for i in range(3)]
    assert [g.item() for g in gtn.subtract(graphs1=(one,), graphs2=many)] == [1, 0, -1]
    assert [g.item() for g in gtn.scale(many, [1, 2, 3])] == [0, 2, 6]
    assert gtn.add([], []) == gtn.forward_score([]) == []
    gtn.backward(gtn.negate(many), [gtn.scalar_graph(2)], [True, False, 1])
    gtn.backward(graphs=many, retain_graphs=[0])
    assert [g.grad().item() for g in many] == [-1] * 3
    assert [g.num_arcs() for g in gtn.union([[one], many]) + gtn.concat([[one], many])] == [
        1,
        3,
        1,
        5,
    ]
    g = random_graph(np.random.default_rng(0))
    assert gtn.equal(gtn.remove([g], labels=[0, 1])[1], gtn.remove(g, 1))


def test_a_list_of_passes_frees_a_shared_history_in_turn():
    shared = gtn.negate(gtn.scalar_graph(1))
    with pytest.raises(ValueError, match="retain_graph"):
        gtn.backward([gtn.negate(shared), gtn.negate(shared)])


ONE, WIDE = gtn.scalar_graph(1), gtn.linear_graph(1, 2)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: gtn.add([ONE], [ONE, ONE, ONE, 1.0]),
            TypeError,
            "add(): argument 2 (graphs2), item 3, must be a Graph, not float",
        ),
        (lambda: gtn.add(ONE, 1), TypeError, "add(): argument 2 (g2) must be a Graph, not int"),
        (lambda: gtn.add(ONE, [ONE]), TypeError, "argument 2 (g2) must be a Graph, not list"),
        (lambda: gtn.add([ONE], ONE), TypeError, "argument 2 (graphs2) must be a list, not Graph"),
        (lambda: gtn.add(ONE), TypeError, "add(): argument 2 (g2) is missing"),
        (lambda: gtn.add(ONE, ONE, ONE), TypeError, "add() takes at most 2"),
        (lambda: gtn.negate(graph=ONE), TypeError, "unknown keyword, graph"),
        (lambda: gtn.add(ONE, WIDE), RuntimeError, "argument 2 (g2) must have exactly one arc"),
        (lambda: gtn.negate([ONE, WIDE]), RuntimeError, "argument 1 (graphs), item 1, must have"),
        (lambda: gtn.add([ONE] * 2, [ONE] * 3), RuntimeError, "argument 1 (graphs1) has 2 items"),
        (lambda: gtn.add([], [ONE] * 2), RuntimeError, "add(): argument 1 (graphs1) has 0 items"),
        (lambda: gtn.backward([ONE], True), TypeError, "(retain_graphs) must be a list"),
        (lambda: gtn.backward(ONE, "yes"), TypeError, "(retain_graph) must be a bool, not str"),
        (lambda: gtn.union([[ONE], [ONE, None]]), TypeError, "item 1, item 1, must be a Graph"),
        (lambda: gtn.union(ONE), TypeError, "union(): argument 1 (graphs) must be a list"),
        (lambda: gtn.set_num_threads(0), ValueError, "argument 1 (n) must be from 1"),
        (lambda: gtn.sample(ONE, -1), TypeError, "argument 2 (max_length) must be from 0"),
    ],
)
def test_errors_say_where(call, error, message):
    with pytest.raises(error, match=re.escape(message)):
        call()


def test_the_environment_sets_the_default():
    code = "import gtnpy; print(gtnpy.get_num_threads())"
    assert run_python(code, env=os.environ | {"GTNPY_NUM_THREADS": "5"}) == "5"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_has_a_pool_of_its_own():
    code = """
        import os, threading, gtnpy as gtn
        gtn.set_num_threads(2)
        def meet():
            together = threading.Barrier(2, timeout=30)
            gtn.parallel_for(lambda i: together.wait(), range(2))
            return gtn.negate([gtn.scalar_graph(1)] * 2)[1].item()
        meet()
        if os.fork() == 0:
            os._exit(7 if meet() == -1 else 1)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run_python(code) == "7"


@pytest.mark.skipif(os.name == "nt", reason="sends a POSIX signal")
def test_ctrl_c_stops_a_batch_and_a_long_sweep():
    code = """
        import os, signal, threading, time, gtnpy as gtn
        signal.signal(signal.SIGINT, signal.default_int_handler)
        gtn.set_num_threads(2)
        def loss(frames):
            return gtn.criterion.ctc_loss(gtn.linear_graph(frames, 3), [1, 2] * (frames // 8), 0)
        loss(8)
        for work in (lambda: gtn.parallel_for(lambda i: time.sleep(0.05), range(10**5)),
                     lambda: gtn.no_grad(loss)(4_000_000)):
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                work()
            except KeyboardInterrupt:
                print(gtn.parallel_map(abs, [-1, -2]))
    """
    assert run_python(code).split("\n") == ["[1, 2]"] * 2
