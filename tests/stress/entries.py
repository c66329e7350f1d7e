"""Each way into a run, behind one signature."""

import threading

import ptiming


def compare(call, **keywords):
    return ptiming.compare(call, call, **keywords)


def compare_many(call, **keywords):
    return ptiming.compare_many(call, {"a": call, "b": call}, **keywords)


def measure(call, check=None, **keywords):
    return ptiming.measure(call, **keywords)


def experiment(call, **keywords):
    """Without `with`, and returned, so that nothing but its own end can have cleaned up."""
    stepped = ptiming.Experiment(call, call, **keywords)
    while not stepped.done:
        stepped.step()
    return stepped


def do_bench(call, budget, **_):
    return ptiming.do_bench(call, warmup=0, rep=budget * 1e3)


ENTRIES = compare, compare_many, measure, experiment, do_bench


def in_a_thread(work):
    """What it returns, or raises."""
    outcome = []

    def run():
        try:
            outcome.append(work())
        except Exception as error:
            outcome.append(error)

    thread = threading.Thread(target=run)
    thread.start()
    thread.join()
    return outcome[0]


def others_may_time():
    """An argument that is refused only after the thread has been let in."""
    return isinstance(in_a_thread(lambda: ptiming.do_bench(None)), TypeError)
