package redislock

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

var (
	//go:embed locks.lua
	scriptSource string
	scriptHash   any = redis.NewScript(scriptSource).Hash()
)

// operation is one that locks.lua describes, in the order that it expects.
type operation byte

const (
	opRelease operation = iota
	opTry
	opWait
	opKeep
	opRenew
)

const operationLetters = "rtwkn"

// call is one operation on its way to one server and back.
type call struct {
	op     operation
	key    string
	owner  string
	number int64

	// The result and the error may be read once finished is set.
	result   int64
	err      error
	finished atomic.Bool

	// Guarded by the node's mutex once the call is submitted.
	done      chan<- *call // has room for the call; nil if nobody waits
	followers []*call
}

// script runs batches of calls on one Redis.
type script struct {
	client   redis.UniversalClient
	settings []any // the arguments that end every batch
}

// sentOnce keeps go-redis from repeating a command on its own. A repeat would
// do no harm on the server, but a repeated release answers "not the holder",
// and only a caller that knows of the repeat can tell that from a loss.
type sentOnce struct{ *redis.Cmd }

func (sentOnce) NoRetry() bool { return true }

// run fills in the result or the error of each call, unless the whole batch
// fails.
func (s script) run(ctx context.Context, batch []*call) error {
	slices.SortStableFunc(batch, func(a, b *call) int { return cmp.Compare(a.op, b.op) })
	args := s.arguments(batch)
	reply, err := s.send(ctx, args)
	if err != nil && redis.HasErrorPrefix(err, "NOSCRIPT") {
		args[0], args[1] = "eval", scriptSource
		reply, err = s.send(ctx, args)
	}
	if err != nil {
		if cluster, ok := s.client.(*redis.ClusterClient); ok {
			cluster.ReloadState(ctx) // go-redis looks for a new master only when it retries
		}
		return err
	}
	return distribute(reply, batch)
}

// distribute gives each call its part of the script's reply.
func distribute(reply any, batch []*call) error {
	if stamp, uncontended := reply.(string); uncontended {
		token, err := strconv.ParseInt(stamp, 10, 64)
		for _, c := range batch {
			if c.result = token; c.op == opRelease {
				c.result = 1
			}
		}
		return err
	}
	replies, _ := reply.([]any)
	if len(replies) != len(batch) {
		return fmt.Errorf("%d replies to %d operations", len(replies), len(batch))
	}
	for i, c := range batch {
		var ok bool
		if c.result, ok = replies[i].(int64); !ok {
			c.err = errors.New(fmt.Sprint(replies[i]))
		}
	}
	return nil
}

// turnedAway reports whether a batch that failed with err surely had no effect.
func turnedAway(err error) bool {
	var network *net.OpError
	return errors.As(err, new(redis.Error)) || errors.As(err, &network) && network.Op == "dial"
}

func (s script) send(ctx context.Context, args []any) (reply any, err error) {
	cmd := redis.NewCmd(ctx, args...)
	cmd.SetFirstKeyPos(3)
	err = s.client.Process(ctx, sentOnce{cmd})
	return cmd.Val(), err
}

func (s script) arguments(batch []*call) []any {
	args := make([]any, 0, 4+2*len(batch)+len(s.settings))
	args = append(args, "evalsha", scriptHash, len(batch))
	letters := make([]byte, len(batch))
	for i, c := range batch {
		args = append(args, &c.key) // a pointer needs no allocation
		letters[i] = operationLetters[c.op]
	}
	for _, c := range batch {
		if c.number == 0 {
			args = append(args, &c.owner)
		} else {
			args = append(args, c.owner+" "+strconv.FormatInt(c.number, 10))
		}
	}
	return append(append(args, letters), s.settings...)
}
