"""What a process meets outside itself."""

from typing import Any

from windvane._client.transport import Transport
from windvane._config.connection import Connection


class Surroundings:
    """The real ones. `windvane diff` and `windvane explore` put their own in place, and so see every write."""

    lets_work_run = True  # without it, a process only keeps its caches and answers webhooks

    def transport(self, connection: Connection, **options: Any) -> Transport:
        return Transport(connection, **options)

    async def before_outside_write(self, description: str) -> None:
        """Raises `Error` to stop the write."""
