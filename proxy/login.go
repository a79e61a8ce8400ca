package proxy

import (
	"context"

	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/gate/auth"
	"github.com/mqttwall/mqttwall/internal/gate/auth/verdict"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// authenticate settles who the client is, and which login the broker gets for it.
func (n *newcomer) authenticate(ctx context.Context) *gate.Refusal {
	if !n.AllowsClientID(n.peer.Client().ID) {
		return n.failLogin(packet.ClientIdentifierNotValid, "client_id_must_match", "The client id is not the name in the client's certificate.")
	}
	if refusal := n.askMethods(ctx); refusal != nil {
		return refusal
	}
	client, shared := n.peer.Client(), n.upstream.Login()
	byCertificate := n.upstream.CertAsUsername()
	if byCertificate && n.CertName == "" {
		return n.failLogin(packet.NotAuthorized, "cert_as_username", "This upstream takes only clients with a certificate that names them.")
	}
	if shared != nil && !auth.Vouches(client.Login) && n.Cert != nil {
		// Nobody will check the user name that it has typed, so that must count for nothing.
		client.Login, byCertificate = &rules.Login{Method: string(auth.Certificate), Name: n.CertName}, true
	}
	if byCertificate {
		client.Username = n.CertName
		n.peer.Identify(client)
		n.sendUsername(n.CertName)
	}
	if n.asUpstream = shared != nil && auth.Vouches(client.Login); n.asUpstream {
		shared.Into(&n.connect)
		n.frame = n.connect.Append(nil)
	}
	return nil
}

// askMethods applies [auth]. A client that a method names otherwise is routed again.
func (n *newcomer) askMethods(ctx context.Context) *gate.Refusal {
	client := n.peer.Client()
	attempt := verdict.Attempt{Client: client, CertName: n.CertName, Username: n.connect.Username, Password: n.connect.Password, Unreadable: !n.readable}
	attempt.Client.Username = n.methods.NameOf(n.connect.Username)
	judged := n.methods.Judge(ctx, &attempt)
	if record, worthIt := judged.Observation(); worthIt {
		n.peer.Record(record)
	}
	result := &judged.Enforced
	switch {
	case !judged.Admitted && result.Unavailable:
		n.peer.Deny(packet.CONNECT, auth.UnavailableRule, gate.ActionDeny, result.Why())
		return &gate.Refusal{Code: packet.ServerUnavailable, Why: result.Why()}
	case !judged.Admitted && len(attempt.Username)+len(attempt.Password) == 0:
		return n.failLogin(packet.NotAuthorized, auth.RefusedRule, result.Why())
	case !judged.Admitted:
		return n.failLogin(packet.BadUsernameOrPassword, auth.RefusedRule, result.Why())
	}
	if client.Login = judged.Login(attempt.Client.Username); client.Login == nil {
		return nil
	}
	if n.until = result.Until; result.Method != "" && result.Username != string(attempt.Username) {
		client.Username = result.Username
		n.sendUsername(result.Username)
		n.chooseUpstream(&client)
	}
	n.peer.Identify(client)
	return nil
}

func (n *newcomer) sendUsername(name string) {
	n.connect.HasUsername, n.connect.Username = true, []byte(name)
	n.frame = n.connect.Append(nil)
}

func (n *newcomer) failLogin(code packet.Code, rule, why string) *gate.Refusal {
	n.peer.Deny(packet.CONNECT, rule, gate.ActionDeny, why)
	n.peer.LoginFailed()
	return &gate.Refusal{Code: code, Why: why}
}
