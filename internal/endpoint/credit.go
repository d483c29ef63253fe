package endpoint

// A small tagged message is eager: it rides in its offer, so its send ends at once, and the receiver holds it until a receive takes it.
// Credit bounds that. A sender that has none left sends only the offer, and waits as it does for a long message.

const (
	// CreditBytes is the most that a rank holds of another's small messages, each of which counts packetBytes more than its data.
	CreditBytes = 4 << 20
	packetBytes = 256
	// repayBytes is how much credit a receiver gives back at a time. A sender may lack that much while nothing is held.
	repayBytes = CreditBytes / 64
)

// account is a rank's credit with a peer.
type account struct{ spent, owed int }

func (e *Endpoint) account(peer int) *account {
	if e.lastAccount == nil || e.lastPeer != peer {
		if e.accounts[peer] == nil {
			e.accounts[peer] = new(account)
		}
		e.lastAccount, e.lastPeer = e.accounts[peer], peer
	}
	return e.lastAccount
}

// Spend reports whether there is credit for a message to another rank, and takes it. The offer then has the flag OnCredit, and nothing but that data.
func (e *Endpoint) Spend(peer, bytes int) bool {
	if !e.HasCredit(peer, bytes) {
		return false
	}
	e.account(peer).spent += bytes + packetBytes
	return true
}

// HasCredit reports whether Spend would succeed.
func (e *Endpoint) HasCredit(peer, bytes int) bool {
	return e.account(peer).spent+bytes+packetBytes <= CreditBytes
}

// repay is for an offer that the rank no longer holds.
func (e *Endpoint) repay(p *Packet) {
	h := HeaderOf(p)
	if h.Flags&OnCredit == 0 {
		return
	}
	h.Flags &^= OnCredit
	a := e.account(p.From)
	a.owed += len(PayloadOf(p)) + packetBytes
	if a.owed >= repayBytes && (!e.withoutMPI || e.Transport.Shares(p.From)) {
		back := e.NewPacket(credit)
		HeaderOf(back).Seq, a.owed = uint64(a.owed), 0
		e.Post(p.From, back)
	}
}
