package ctxbudget

import (
	"context"
	"sync"
	"time"
)

// work is a client's goroutines for reports and summaries, for which Flush and Close wait.
type work struct{ running sync.Map }

// start closes done once the job has ended.
func (w *work) start(done chan struct{}, job func()) {
	w.running.Store(done, nil)
	go func() {
		defer w.running.Delete(done)
		defer close(done)
		job()
	}()
}

// wait fails if the jobs take longer than limit.
func (w *work) wait(ctx context.Context, limit time.Duration) (err error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for done := range w.running.Range {
		select {
		case <-done.(chan struct{}):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// sleep ends early if wake is closed. It gives false if ctx ends first.
func sleep(ctx context.Context, pause time.Duration, wake <-chan struct{}) bool {
	select {
	case <-ctx.Done():
		return false
	case <-wake:
	case <-time.After(pause):
	}
	return true
}
