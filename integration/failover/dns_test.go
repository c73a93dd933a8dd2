package failover

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"sync"

	"golang.org/x/net/dns/dnsmessage"
)

// dns answers every lookup that this process makes.
var dns nameServer

// nameServer is a DNS server that Go's resolver reaches through a pipe.
type nameServer struct {
	records sync.Map // a fully qualified name to its []string of IPv4 addresses
}

func (s *nameServer) set(name string, ips ...string) { s.records.Store(name, ips) }

func (s *nameServer) resolver() *net.Resolver {
	return &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		go func() {
			defer far.Close()
			_ = s.serve(far) // The lookup fails too.
		}()
		return near, nil
	}}
}

// serve answers one query, framed as over TCP.
func (s *nameServer) serve(conn net.Conn) error {
	var size uint16
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return err
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(conn, data); err != nil {
		return err
	}
	var query dnsmessage.Message
	if err := query.Unpack(data); err != nil {
		return err
	}
	reply := s.answer(query.ID, query.Questions[0])
	data, err := reply.Pack()
	if err != nil {
		return err
	}
	_, err = conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(data))), data...))
	return err
}

func (s *nameServer) answer(id uint16, q dnsmessage.Question) dnsmessage.Message {
	reply := dnsmessage.Message{
		Header:    dnsmessage.Header{ID: id, Response: true, Authoritative: true},
		Questions: []dnsmessage.Question{q},
	}
	ips, known := s.records.Load(q.Name.String())
	if !known {
		reply.RCode = dnsmessage.RCodeNameError
	} else if q.Type == dnsmessage.TypeA {
		for _, ip := range ips.([]string) {
			reply.Answers = append(reply.Answers, dnsmessage.Resource{
				Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class},
				Body:   &dnsmessage.AResource{A: netip.MustParseAddr(ip).As4()},
			})
		}
	}
	return reply
}
