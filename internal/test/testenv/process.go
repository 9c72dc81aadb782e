package testenv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

const (
	startTimeout = 2 * time.Minute
	stopTimeout  = time.Minute
	logTail      = 4 << 10
)

// Spec says how to run a program.
type Spec struct {
	// Name is used in messages and in the name of the directory.
	Name string
	// Path and Args are the program and its arguments. It runs in the
	// process's own directory, so relative paths in Args point there.
	Path string
	Args []string
	// Env is added to the environment.
	Env []string
	// Unprivileged runs the program as nobody when the caller is root.
	Unprivileged bool
	// Setup, if set, runs once before the first start; see [Process.Run] and
	// [Process.WriteFile].
	Setup func(*Process) error
	// Ready, if set, is polled after each start until it returns nil.
	Ready func(context.Context) error
	// StopSignal asks for a clean exit. The default is SIGTERM.
	StopSignal syscall.Signal
}

// Process is a program with a temporary directory, which can be stopped,
// killed, frozen and started again. Its methods may be called concurrently.
type Process struct {
	// Dir holds the program's files and its log, until Close.
	Dir  string
	spec Spec

	mu     sync.Mutex
	child  *os.Process
	exited chan struct{} // closed once child has been reaped
}

// StartProcess runs a program and waits until it is ready.
func StartProcess(spec Spec) (*Process, error) {
	dir, err := os.MkdirTemp("", "inorder-"+spec.Name+"-")
	if err != nil {
		return nil, err
	}
	p := &Process{Dir: dir, spec: spec}
	err = p.grant(dir)
	if err == nil && spec.Setup != nil {
		err = spec.Setup(p)
	}
	if err == nil {
		err = p.Start()
	}
	if err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

// WriteFile puts a file that the program may change into its directory.
func (p *Process) WriteFile(name, content string) error {
	path := filepath.Join(p.Dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		return err
	}
	return p.grant(path)
}

// Run runs another program to its end, as the same user in the same directory.
func (p *Process) Run(path string, args ...string) error {
	if out, err := p.command(path, args).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", filepath.Base(path), err, out)
	}
	return nil
}

func (p *Process) command(path string, args []string) *exec.Cmd {
	cmd := exec.Command(path, args...)
	cmd.Dir = p.Dir
	cmd.Env = append(cmd.Environ(), p.spec.Env...)
	cmd.SysProcAttr = attributes(p.spec.Unprivileged)
	return cmd
}

// Start runs the program again, with the files that it left, and waits until
// it is ready.
func (p *Process) Start() error {
	exited, err := p.launch()
	if err == nil && p.spec.Ready != nil {
		err = awaitReady(p.spec.Ready, exited)
	}
	if err != nil {
		return fmt.Errorf("start %s: %w\n%s", p.spec.Name, err, p.Log())
	}
	return nil
}

func (p *Process) launch() (<-chan struct{}, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.running() {
		return nil, errors.New("already running")
	}
	log, err := os.OpenFile(p.LogPath(), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := p.command(p.spec.Path, p.spec.Args)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	untie, err := tie(cmd.Process, p.Dir)
	if err != nil {
		return nil, errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	exited := make(chan struct{})
	p.child, p.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // most runs end in a signal
		untie()
		close(exited)
	}()
	return exited, nil
}

func awaitReady(ready func(context.Context) error, exited <-chan struct{}) error {
	timeout := time.After(startTimeout)
	// The pause grows, since asking takes processor time from a server that is slow to start.
	for pause := 10 * time.Millisecond; ; pause = min(pause*5/4, 100*time.Millisecond) {
		ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
		err := ready(ctx)
		cancel()
		if err == nil {
			return nil
		}
		select {
		case <-exited:
			return errors.New("it exited")
		case <-timeout:
			return fmt.Errorf("not ready after %v: %w", startTimeout, err)
		case <-time.After(pause):
		}
	}
}

func (p *Process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return p.child != nil
	}
}

// Exited returns a channel that is closed when the current run has ended.
func (p *Process) Exited() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.exited
}

// PID returns the process id of the latest run.
func (p *Process) PID() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.child.Pid
}

// ifRunning applies f to the child, if there is one.
func (p *Process) ifRunning(f func(*os.Process) error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.running() {
		return nil
	}
	if err := f(p.child); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return fmt.Errorf("signal %s: %w", p.spec.Name, err)
	}
	return nil
}

func (p *Process) end(how func(*os.Process) error) error {
	exited := p.Exited()
	if err := p.ifRunning(how); err != nil || exited == nil {
		return err
	}
	select {
	case <-exited:
		return nil
	case <-time.After(stopTimeout):
		return fmt.Errorf("%s still runs after %v\n%s", p.spec.Name, stopTimeout, p.Log())
	}
}

// Stop asks the program to exit and waits until it has.
func (p *Process) Stop() error {
	return p.end(func(child *os.Process) error {
		return terminate(child, cmp.Or(p.spec.StopSignal, syscall.SIGTERM))
	})
}

// Kill ends the program and its children as a crash would.
func (p *Process) Kill() error { return p.end(kill) }

// Freeze suspends the program and its children. Their connections stay open.
func (p *Process) Freeze() error { return p.ifRunning(freeze) }

// Thaw undoes Freeze.
func (p *Process) Thaw() error { return p.ifRunning(thaw) }

// Close kills the program and removes its directory.
func (p *Process) Close() error { return errors.Join(p.Kill(), os.RemoveAll(p.Dir)) }

// LogPath names the file that holds the output of every run.
func (p *Process) LogPath() string { return filepath.Join(p.Dir, "output.log") }

// Log returns the end of the program's output.
func (p *Process) Log() string {
	f, err := os.Open(p.LogPath())
	if err != nil {
		return err.Error()
	}
	defer f.Close()
	_, _ = f.Seek(-logTail, io.SeekEnd) // a shorter file is read from its start
	tail, err := io.ReadAll(f)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("log of %s:\n%s", p.spec.Name, tail)
}
