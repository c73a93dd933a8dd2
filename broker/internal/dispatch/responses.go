package dispatch

import (
	"time"

	"github.com/reconq/reconq/broker/internal/convert"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/telemetry"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// buildResponses gives each part of a batch its share of the store's answer.
func (b *batch) buildResponses(x *queue.Exchanged, t *telemetry.Instruments) {
	renewal, outcome := 0, 0
	for _, p := range b.parts {
		for end := renewal + p.nRenewals; renewal < end; renewal++ {
			receipt := &pb.Receipt{Token: b.Renewals[renewal].Token}
			if term := x.Renewed[renewal]; term.TTL > 0 {
				receipt.Accepted, receipt.Term = true, convert.Term(term, p.stampAge)
			}
			r := p.respond()
			r.RenewalReceipts = append(r.RenewalReceipts, receipt)
		}
		if end := outcome + p.nOutcomes; outcome < end {
			p.confirm(b.Outcomes[outcome:end], x.Settled[outcome:end])
			outcome = end
		}
	}

	versions := convert.ReadVersions(x.Versions)
	deliveries := convert.Deliveries(x.Deliveries, func(i int) time.Duration { return b.requesters[i].stampAge })
	for i := range deliveries {
		p, delivery := b.requesters[i], &deliveries[i]
		delivery.ReadLive = delivery.GetReadLive() || len(versions) >= queue.MaxReadVersions
		if leased := &x.Deliveries[i]; leased.Cause.Trace != "" {
			delivery.Traceparent = t.EndWait(leased, p.worker)
		}
		r := p.respond()
		if r.Deliveries == nil {
			r.Deliveries, r.ReadVersions = make([]*pb.Delivery, 0, min(p.offered, len(deliveries))), versions
		}
		r.Deliveries = append(r.Deliveries, delivery)
	}
	for _, p := range b.parts {
		if p.compact {
			omitRepeats(p.response.GetDeliveries())
		}
	}
}

// confirm answers the part's outcomes.
func (p *part) confirm(outcomes []queue.Outcome, settled []bool) {
	r := p.respond()
	if p.compact {
		r.AcceptedOutcomes = make([]uint64, 0, len(outcomes))
	}
	for i := range outcomes {
		if token := outcomes[i].Token; p.compact && settled[i] {
			r.AcceptedOutcomes = append(r.AcceptedOutcomes, token)
		} else {
			r.OutcomeReceipts = append(r.OutcomeReceipts, &pb.Receipt{Token: token, Accepted: settled[i]})
		}
	}
}

// omitRepeats clears each term and cause that equals the previous delivery's. It compares pointers, because
// convert.Deliveries shares those messages between equal neighbours.
func omitRepeats(deliveries []*pb.Delivery) {
	for i := len(deliveries) - 1; i > 0; i-- {
		d, before := deliveries[i], deliveries[i-1]
		if d.GetTerm() == before.GetTerm() {
			d.Term = nil
		}
		if d.GetCause() == before.GetCause() {
			d.Cause = nil
		}
	}
}

func (p *part) respond() *pb.WorkResponse {
	if p.response == nil {
		p.response = &pb.WorkResponse{Stamp: p.stampSent}
	}
	return p.response
}
