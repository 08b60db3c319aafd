"""A driver for a rig behind a DAQ board: a voltage out commands the position, and a voltage in is the load cell.

Replace `DemoBoard` by the vendor's library. The adapter has checked every command before `exchange` sees it.
"""


class DemoBoard:
    """Stands in for a board whose actuator stretches a spring."""

    def __init__(self):
        self.enabled, self.volts = True, 0.0

    def write(self, volts):
        if self.enabled:
            self.volts = volts

    def read(self):
        return 0.5 * self.volts

    def disable(self):
        self.enabled = False


class Daq:
    def __init__(self, metres_per_volt, newtons_per_volt):
        """Open the board, and move nothing: after a crash, a new instance is made only to call `stop`."""
        self.board = DemoBoard()
        self.metres_per_volt, self.newtons_per_volt = metres_per_volt, newtons_per_volt

    def exchange(self, time, commands):
        """Apply the commands, and return fresh measurements in the order of the rig file. Raise if there are none."""
        (position,) = commands
        self.board.write(position / self.metres_per_volt)
        return [self.board.read() * self.newtons_per_volt]

    def stop(self):
        """Bring the rig to a safe state."""
        self.board.disable()
