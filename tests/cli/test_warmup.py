import subprocess
import sys
import textwrap


def test_warmup_reaches_every_kernel():
    code = """
        import importlib.util
        import gtnpy.cli
        from gtnpy.jit.stamp import source_files
        assert gtnpy.cli.main(["warmup"]) == 0
        modules = [name for name, path in source_files().items() if b"@kernel" in path.read_bytes()]
        if not importlib.util.find_spec("torch"):
            modules.remove("gtnpy.engine.batch")
        kernels = {
            f"{module}.{name}": value
            for module in modules
            for name, value in vars(importlib.import_module(module)).items()
            if hasattr(value, "signatures")
        }
        assert kernels
        print("cold:", [name for name, kernel in kernels.items() if not kernel.signatures])
    """
    # With nothing cached, this takes longer than run_python waits.
    printed = subprocess.check_output([sys.executable, "-c", textwrap.dedent(code)], text=True)
    assert printed.splitlines()[-1] == "cold: []"
