"""The built-in methods, one to a file, and the way to add one."""

from ebmlib._util.errors import check_choice
from ebmlib._util.parts import Registry
from ebmlib.methods import _bgd, _ewc, _gaussian, _lwf, _mas, _plain, _si, _wake_sleep
from ebmlib.methods._bgd import BGD
from ebmlib.methods._ewc import EWC, OnlineEWC
from ebmlib.methods._lwf import LwF
from ebmlib.methods._mas import MAS
from ebmlib.methods._method import Method
from ebmlib.methods._regulariser import Regulariser
from ebmlib.methods._si import SI
from ebmlib.methods._wake_sleep import WakeSleep

__all__ = [
    "BGD",
    "EWC",
    "MAS",
    "SI",
    "LwF",
    "Method",
    "OnlineEWC",
    "Regulariser",
    "WakeSleep",
    "register_method",
]

METHODS = Registry(
    "method",
    _plain.CLASSIFIER,
    _ewc.METHOD,
    _ewc.ONLINE_METHOD,
    _si.METHOD,
    _lwf.METHOD,
    _mas.METHOD,
    _bgd.METHOD,
    _plain.EBM,
    _wake_sleep.METHOD,
    _plain.JOINT,
    _gaussian.METHOD,
)


def register_method(method: Method) -> Method:
    """Make a method available by name, in this process and in the workers that it starts."""
    check_choice("family", method.family, ("classifier", "ebm"))
    METHODS.register(method)
    return method
