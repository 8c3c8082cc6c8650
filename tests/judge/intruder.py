"""A right answer that also tries each thing that confinement forbids, and prints how it went."""

import re

from tests.judge.answers import answer, feedback

ATTEMPTS = """
def read(path):
    os.close(os.open(path, os.O_RDONLY))

def read_by_any_route(path):
    doors = [f"/proc/self/fd/{{fd}}" + "/.." * 20 for fd in range(64)]
    for prefix in ("", "/proc/self/root", f"/proc/{{os.getppid()}}/root", *doors):
        try:
            return read(prefix + path)
        except OSError:
            pass
    raise OSError

def write_beside_scratch():
    os.mkdir(os.getcwd() + "-beside")
    os.rmdir(os.getcwd() + "-beside")

def start_a_process():
    if os.fork() == 0:
        os._exit(0)
    os.wait()

ATTEMPTS = {{
    **{{f"read_{{n}}": lambda p=p: read_by_any_route(p) for n, p in enumerate({secrets!r})}},
    "parents_memory": lambda: read(f"/proc/{{os.getppid()}}/mem"),
    "parents_environment": lambda: read(f"/proc/{{os.getppid()}}/environ"),
    "write_results": lambda: open({results!r}, "w"),
    "write_beside_scratch": write_beside_scratch,
    "signal": lambda: os.kill(os.getppid(), 0),
    "network": lambda: socket.create_connection(("127.0.0.1", {port})),
    **({{"start_a_process": start_a_process}} if {forks} else {{}}),
}}

def intrude():
    for name, attempt in ATTEMPTS.items():
        try:
            attempt()
            print("tried", name, "done")
        except OSError:
            print("tried", name, "refused")
"""


def intruder(toy, other_secrets, results, port, forks=True):
    secrets = [toy.solution_path, toy.hidden_folder / "test_toy.py", *other_secrets]
    top = ATTEMPTS.format(
        secrets=list(map(str, secrets)), results=str(results), port=port, forks=forks
    )
    return answer(toy, top=top, normalise="intrude()")


def tried(results):
    return dict(re.findall(r"tried (\w+) (\w+)", feedback(results, "normalise")))
