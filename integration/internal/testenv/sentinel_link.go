package testenv

import (
	"bufio"
	"context"
	"io"
	"net"
	"regexp"
	"strconv"
	"sync"
)

// SentinelLink is one client's own way to a Sentinel and to both of its servers.
// The Sentinel's answers name the link's proxies in place of the servers, so the
// client cannot get round a fault.
type SentinelLink struct {
	// URL is Sentinel.URL by way of this link.
	URL string
	// Proxies lead to the Sentinel and to each server. Break them all to break the link.
	Proxies []*Proxy

	listener net.Listener
	ports    map[string]string // from a server's to its proxy's
	cancel   context.CancelFunc
	running  sync.WaitGroup
}

// StartLink starts a healthy link.
func (s *Sentinel) StartLink() (*SentinelLink, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	l := &SentinelLink{listener: listener, ports: map[string]string{}, cancel: cancel}
	for _, target := range []string{listener.Addr().String(), s.Primary.Addr, s.Replica.Addr} {
		p, err := StartProxy(target)
		if err != nil {
			l.Stop()
			return nil, err
		}
		l.Proxies = append(l.Proxies, p)
		l.ports[portOf(target)] = portOf(p.Addr)
	}
	l.URL = "redis+sentinel://" + l.Proxies[0].Addr + "/" + SentinelMaster
	l.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			l.running.Go(func() { l.translate(ctx, client, s.Addr) })
		}
	})
	return l, nil
}

var (
	bulkHeader = regexp.MustCompile(`^\$(\d+)\r\n$`)
	// A port is a whole string, or a word of an announcement.
	word = regexp.MustCompile(`\w+`)
)

// translate relays a connection, and replaces the servers' ports in the answers.
func (l *SentinelLink) translate(ctx context.Context, client net.Conn, sentinel string) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", sentinel)
	if err != nil {
		return
	}
	defer server.Close()
	l.running.Go(func() {
		_, _ = io.Copy(server, client) // However it ends, so does the connection.
		server.Close()
	})
	answers := bufio.NewReader(server)
	for {
		line, err := answers.ReadString('\n')
		if err != nil {
			return
		}
		if header := bulkHeader.FindStringSubmatch(line); header != nil {
			size, _ := strconv.Atoi(header[1]) // The pattern has checked it.
			body := make([]byte, size+len("\r\n"))
			if _, err := io.ReadFull(answers, body); err != nil {
				return
			}
			text := word.ReplaceAllStringFunc(string(body[:size]), func(w string) string {
				if port, ok := l.ports[w]; ok {
					return port
				}
				return w
			})
			line = "$" + strconv.Itoa(len(text)) + "\r\n" + text + "\r\n"
		}
		if _, err := io.WriteString(client, line); err != nil {
			return
		}
	}
}

// Stop closes the link and its connections. It can be repeated.
func (l *SentinelLink) Stop() {
	l.cancel()
	l.listener.Close()
	for _, p := range l.Proxies {
		p.Stop()
	}
	l.running.Wait()
}
