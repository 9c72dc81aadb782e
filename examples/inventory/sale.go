//go:build unix

package main

import (
	"bufio"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
)

const (
	units  = 10
	rivals = 3
)

// sale runs the shops, as child processes, until the stock is gone.
type sale struct {
	redisAddr, dsn string
	guarded        bool
	out            io.Writer
}

func (s sale) run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel() // ends the shops after an error
	db, err := sql.Open("mysql", s.dsn)
	if err != nil {
		return err
	}
	defer db.Close()
	if _, err := db.ExecContext(ctx, `CREATE TABLE IF NOT EXISTS stock (sku VARCHAR(64) PRIMARY KEY, units INT, sold INT)`); err != nil {
		return err
	}
	if _, err := db.ExecContext(ctx, `REPLACE INTO stock VALUES (?, ?, 0)`, sku, units); err != nil {
		return err
	}
	if err := s.whileOneIsFrozen(ctx, s.runRivals); err != nil {
		return err
	}
	var sold int
	if err := db.QueryRowContext(ctx, `SELECT sold FROM stock WHERE sku = ?`, sku).Scan(&sold); err != nil {
		return err
	}
	fmt.Fprintf(s.out, "  sold %d of %d, oversold %d\n", sold, units, sold-units)
	return nil
}

func (s sale) shop(ctx context.Context) *exec.Cmd {
	cmd := exec.CommandContext(ctx, os.Args[0], "shop", "-redis", s.redisAddr, "-mysql", s.dsn, fmt.Sprint("-guard=", s.guarded))
	cmd.Stderr = os.Stderr
	return cmd
}

// whileOneIsFrozen stops a shop between its read and its write, as a long
// garbage collection or a migrating virtual machine would.
func (s sale) whileOneIsFrozen(ctx context.Context, meanwhile func(context.Context) error) error {
	cmd := s.shop(ctx)
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	lines := bufio.NewScanner(stdout)
	if !lines.Scan() {
		return errors.Join(errors.New("the first shop ended early"), cmd.Wait())
	}
	if err := cmd.Process.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	fmt.Fprintf(s.out, "  a shop %s, and is frozen\n", lines.Text())

	err := errors.Join(meanwhile(ctx), cmd.Process.Signal(syscall.SIGCONT), stdin.Close())
	for lines.Scan() {
		fmt.Fprintf(s.out, "  the frozen shop wakes: %s\n", lines.Text())
	}
	return errors.Join(err, cmd.Wait())
}

func (s sale) runRivals(ctx context.Context) error {
	errs := make([]error, rivals)
	var group sync.WaitGroup
	for i := range errs {
		group.Go(func() { errs[i] = s.shop(ctx).Run() })
	}
	group.Wait()
	if err := errors.Join(errs...); err != nil {
		return err
	}
	fmt.Fprintf(s.out, "  its lease runs out, and %d others sell everything\n", rivals)
	return nil
}
