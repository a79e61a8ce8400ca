package postgres

import (
	"cmp"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// If a commit is cancelled while it waits for a synchronous standby, PostgreSQL warns and then reports
// success, though a failover may undo the commit. The store takes it for failed. A second attempt
// writes again, and so waits until the standby has both.
var errUnconfirmed = errors.New("a commit was cancelled before the database's standby had confirmed it")

const unconfirmedMark = "unconfirmed"

// withoutStandby is for the ending of leases, which is done again if it is lost, and which any claim
// takes to the standby. One call makes many such commits, and a cancel request ends the wait of only
// one, so the calls that were given up would use up the server's connections while its standby is away.
const withoutStandby = `SET synchronous_commit = local`

// noteUnconfirmed goes by the routine, since the warning has no code of its own, and its text is translated.
func noteUnconfirmed(conn *pgconn.PgConn, notice *pgconn.Notice) {
	if notice.Routine == "SyncRepWaitForLSN" {
		conn.CustomData()[unconfirmedMark] = true
	}
}

// confirmed returns the error of a call that has just ended, or else errUnconfirmed if that applies.
func confirmed(conn *pgx.Conn, err error) error {
	marks := conn.PgConn().CustomData()
	if _, marked := marks[unconfirmedMark]; marked {
		delete(marks, unconfirmedMark)
		return cmp.Or(err, errUnconfirmed)
	}
	return err
}
