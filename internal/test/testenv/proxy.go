package testenv

import (
	"bytes"
	"net"
	"sync"
	"testing"
	"time"
)

// Proxy forwards TCP connections to a server, and injects network faults.
type Proxy struct {
	// Addr is where clients connect.
	Addr     string
	listener net.Listener
	wg       sync.WaitGroup

	mu      sync.Mutex
	target  string
	changed *sync.Cond // stalled, or links
	links   map[*link]struct{}
	stalled bool
	refuse  bool
	drop    *drop
}

// link is a client's connection and the one made for it.
type link struct {
	client, server net.Conn
	drop           *drop // set once the request to go unanswered has passed
}

type drop struct {
	request []byte
	done    chan struct{}
}

// StartProxy starts a proxy to a host and port.
func StartProxy(target string) (*Proxy, error) {
	listener, err := net.Listen("tcp", Addr(0))
	if err != nil {
		return nil, err
	}
	p := &Proxy{Addr: listener.Addr().String(), target: target, listener: listener, links: map[*link]struct{}{}}
	p.changed = sync.NewCond(&p.mu)
	p.wg.Go(p.accept)
	return p, nil
}

// NewProxy is [StartProxy] for a test.
func NewProxy(tb testing.TB, target string) *Proxy {
	tb.Helper()
	p, err := StartProxy(target)
	Check(tb, err)
	tb.Cleanup(func() { _ = p.Close() })
	return p
}

// ProxyURL puts a proxy in front of the server in a URL, and returns it with
// the URL that leads through it.
func ProxyURL(tb testing.TB, server string) (*Proxy, string) {
	tb.Helper()
	u, err := parseURL(server)
	Check(tb, err)
	p := NewProxy(tb, u.Host)
	u.Host = p.Addr
	return p, u.String()
}

func (p *Proxy) update(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
	p.changed.Broadcast()
}

// PointAt sends new connections to another host and port, as a change of DNS
// does. Open ones stay where they are.
func (p *Proxy) PointAt(target string) { p.update(func() { p.target = target }) }

// Cut closes every open connection. New ones work.
func (p *Proxy) Cut() { p.update(p.cutAll) }

// Refuse closes every open connection, and every new one until Resume.
func (p *Proxy) Refuse() { p.update(func() { p.refuse = true; p.cutAll() }) }

// Stall holds back all traffic until Resume. Connections stay open.
func (p *Proxy) Stall() { p.update(func() { p.stalled = true }) }

// Resume ends Stall and Refuse.
func (p *Proxy) Resume() { p.update(func() { p.stalled, p.refuse = false, false }) }

// DropReply lets through the next request that contains the given text within
// one read, and closes its connection in place of the server's reply. The
// channel is closed when that has happened.
func (p *Proxy) DropReply(request string) <-chan struct{} {
	d := &drop{request: []byte(request), done: make(chan struct{})}
	p.update(func() { p.drop = d })
	return d.done
}

// Close ends the proxy and its connections.
func (p *Proxy) Close() error {
	err := p.listener.Close()
	p.Refuse()
	p.wg.Wait()
	return err
}

func (p *Proxy) cutAll() {
	for l := range p.links {
		p.cut(l)
	}
}

func (p *Proxy) cut(l *link) {
	_ = l.client.Close()
	_ = l.server.Close()
	delete(p.links, l)
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.mu.Lock()
		target := p.target
		p.mu.Unlock()
		server, err := net.DialTimeout("tcp", target, 5*time.Second)
		if err != nil {
			_ = client.Close()
			continue
		}
		l := &link{client: client, server: server}
		p.update(func() {
			p.links[l] = struct{}{}
			if p.refuse {
				p.cut(l)
			}
		})
		p.pipe(l, client, server)
		p.pipe(l, server, client)
	}
}

// pipe copies one direction of a link, through a queue that holds the traffic
// during a stall.
func (p *Proxy) pipe(l *link, from, to net.Conn) {
	queue := make(chan []byte, 256)
	p.wg.Go(func() {
		defer close(queue)
		buf := make([]byte, 64<<10)
		for {
			n, err := from.Read(buf)
			if err != nil || p.drops(l, from, buf[:n]) {
				return
			}
			queue <- bytes.Clone(buf[:n])
		}
	})
	p.wg.Go(func() {
		for data := range queue {
			if p.awaitFlow(l) {
				_, _ = to.Write(data) // the other direction notices a broken connection
			}
		}
		p.awaitFlow(l)
		p.update(func() { p.cut(l) })
	})
}

// drops reports whether a read is the reply to drop.
func (p *Proxy) drops(l *link, from net.Conn, data []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case from == l.client && l.drop == nil && p.drop != nil && bytes.Contains(data, p.drop.request):
		l.drop, p.drop = p.drop, nil
	case from == l.server && l.drop != nil:
		close(l.drop.done)
		return true
	}
	return false
}

// awaitFlow waits out a stall, and reports whether the link is still open.
func (p *Proxy) awaitFlow(l *link) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		if _, open := p.links[l]; !open || !p.stalled {
			return open
		}
		p.changed.Wait()
	}
}
