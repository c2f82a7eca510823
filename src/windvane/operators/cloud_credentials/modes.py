"""Which mode the operator has been told to work in."""

from dataclasses import dataclass

from windvane.operators.cloud_credentials.names import OLD_CONFIG

AUTO, MINT, PASSTHROUGH, MANUAL = "", "Mint", "Passthrough", "Manual"

_BOOLEANS = {
    **dict.fromkeys(("1", "t", "T", "TRUE", "true", "True"), True),
    **dict.fromkeys(("0", "f", "F", "FALSE", "false", "False"), False),
}


@dataclass(frozen=True, kw_only=True)
class Mode:
    name: str = AUTO
    tokens: bool = False
    """Manual, on a cluster whose service account tokens the cloud accepts."""
    obstacle: str = ""
    """Why nothing may be provisioned."""
    reason: str = ""
    """The same in one word, where it is a mistake and not something to wait for."""

    @property
    def manual(self) -> bool:
        return self.name == MANUAL


def boolean(text: str) -> bool | None:
    """As Go reads one. None if it is neither."""
    return _BOOLEANS.get(text)


def decide(configured: str | None, disabled: str | None, *, federated: bool) -> Mode:
    """`configured` is None while CloudCredential is awaited. `disabled` is the old ConfigMap's value, if it has one."""
    if configured is None:
        return Mode(obstacle="waiting for CloudCredential cluster: create it, or pass --credentials-mode")
    if configured not in (AUTO, MINT, PASSTHROUGH, MANUAL):
        return Mode(obstacle=f"the credentials mode {configured!r} is unknown", reason="ModeInvalid")
    off = False if disabled is None else boolean(disabled)
    if off is None:
        return Mode(obstacle=f"`disabled` in ConfigMap {OLD_CONFIG} is neither true nor false", reason="ModeInvalid")
    if off and configured in (MINT, PASSTHROUGH):
        obstacle = f"ConfigMap {OLD_CONFIG} disables the operator, but the mode is {configured}: change one of them"
        return Mode(obstacle=obstacle, reason="ModeMismatch")
    name = MANUAL if off else configured
    return Mode(name=name, tokens=federated and name == MANUAL)
