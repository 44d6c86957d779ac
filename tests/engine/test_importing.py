import subprocess
import sys


def test_importing_the_engine_changes_no_logger_and_no_warning_filter():
    script = """
import logging, threading, warnings
filters = list(warnings.filters)
import ctxbudget.engine
loggers = [each for each in logging.root.manager.loggerDict.values() if hasattr(each, "level")]
assert not any(each.level or each.disabled for each in loggers)
assert not logging.root.handlers and logging.root.level == logging.WARNING
assert warnings.filters == filters and threading.active_count() == 1
"""
    subprocess.run([sys.executable, "-c", script], check=True)
