"""For tests that write, into a database of today's format, what only an earlier release would have written."""

from contextlib import closing

from backscroll.record.upgrading import upgrade
from backscroll.store import connect_to
from backscroll.store.mending import mend_rows


def upgrade_again(location):
    """Run the steps by which the migration from format 2 mends data."""
    with closing(connect_to(location)) as db, db.writing():
        mend_rows(db)
        upgrade(db, 2)
