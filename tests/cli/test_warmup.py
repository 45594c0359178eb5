import subprocess
import sys
import textwrap


def test_warmup_reaches_every_kernel():
    code = """
        import importlib, importlib.util, pkgutil
        import gtnpy.cli, gtnpy.kernels
        assert gtnpy.cli.main(["warmup"]) == 0
        cold = [
            f"{module.name}.{name}"
            for module in pkgutil.iter_modules(gtnpy.kernels.__path__)
            if module.name != "batch" or importlib.util.find_spec("torch")
            for name, value in vars(importlib.import_module(f"gtnpy.kernels.{module.name}")).items()
            if getattr(value, "signatures", None) == []
        ]
        print("cold:", cold)
    """
    # With nothing cached, this takes longer than run_python waits.
    printed = subprocess.check_output([sys.executable, "-c", textwrap.dedent(code)], text=True)
    assert printed.splitlines()[-1] == "cold: []"
