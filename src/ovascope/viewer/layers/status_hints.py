"""The hints in napari's status bar. Its own offer tools that Ovascope undoes, and keys that the panel has taken."""

from ovascope.viewer.layers.view_guard import ViewGuard

_MOVING = "Arrows: move    R: rotate    F2 to F6: 2x to 40x    F1: help"
_DRAWING = "Hold Space to move the slide    Ctrl+Z: undo    F1: help"


class StatusHints:
    def __init__(self, guard: ViewGuard) -> None:
        self._guard, self._viewer = guard, guard.viewer
        self._viewer.events.help.connect(self._show, position="last")
        guard.current.jobs.connect(self._show, guard.current.changed, self._viewer.layers.selection.events.active)
        guard.current.jobs.connect(self._forget_position, guard.current.left)

    def _forget_position(self) -> None:
        """It names the last slide, and napari would keep it until the mouse moves."""
        self._viewer.status = ""

    def _show(self) -> None:
        layer = self._viewer.layers.selection.active
        if self._guard.current.slide:
            self._viewer.help = _MOVING if layer is None or layer.mode == "pan_zoom" else _DRAWING
        elif layer is None:
            self._viewer.help = ""
