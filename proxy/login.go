package proxy

import (
	"context"

	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/gate/auth"
	"github.com/mqttwall/mqttwall/internal/gate/auth/verdict"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// authenticate settles who the client is.
func (n *newcomer) authenticate(ctx context.Context) *gate.Refusal {
	if !n.AllowsClientID(n.peer.Client().ID) {
		return n.failLogin(packet.ClientIdentifierNotValid, "client_id_must_match", "The client id is not the name in the client's certificate.")
	}
	if refusal := n.askMethods(ctx); refusal != nil {
		return refusal
	}
	client := n.peer.Client()
	if n.upstream.Login() != nil && !auth.Vouches(client.Login) && n.Cert != nil && n.readable {
		// Nobody will check the user name that it has typed, so that must count for nothing.
		client.Login = &rules.Login{Method: string(auth.Certificate), Name: n.CertName}
		n.rename(&client, n.CertName)
		n.chooseUpstream(&client)
	}
	if n.upstream.CertAsUsername() {
		if n.CertName == "" {
			return n.failLogin(packet.NotAuthorized, "cert_as_username", "This upstream takes only clients with a certificate that names them.")
		}
		n.rename(&client, n.CertName)
	}
	n.peer.Identify(client)
	return nil
}

// askMethods applies [auth]. A client that a method names otherwise is routed again.
func (n *newcomer) askMethods(ctx context.Context) *gate.Refusal {
	client := n.peer.Client()
	attempt := verdict.Attempt{Client: client, CertName: n.CertName, Username: n.connect.Username, Password: n.connect.Password, Unreadable: !n.readable}
	var judged auth.Judgement
	// A reload meanwhile may have replaced the key that the client has passed by.
	for methods := (*auth.Methods)(nil); methods != n.server.methods.Load(); {
		methods = n.server.methods.Load()
		attempt.Client.Username = methods.NameOf(n.connect.Username)
		judged = methods.Judge(ctx, &attempt)
	}
	if record, worthIt := judged.Observation(attempt.Client.Username); worthIt {
		n.peer.Record(record)
	}
	result := &judged.Enforced
	switch {
	case !judged.Admitted && result.Unavailable:
		return n.peer.CannotLogIn(auth.UnavailableRule, result.Why())
	case !judged.Admitted && len(attempt.Username)+len(attempt.Password) == 0:
		return n.failLogin(packet.NotAuthorized, auth.RefusedRule, result.Why())
	case !judged.Admitted:
		return n.failLogin(packet.BadUsernameOrPassword, auth.RefusedRule, result.Why())
	}
	if client.Login = judged.Login(attempt.Client.Username); client.Login == nil {
		return nil
	}
	if n.until = result.Until; result.Method != "" && result.Username != string(attempt.Username) {
		n.rename(&client, result.Username)
		n.chooseUpstream(&client)
	}
	n.peer.Identify(client)
	return nil
}

func (n *newcomer) rename(client *rules.Client, name string) {
	client.Username = name
	n.connect.HasUsername, n.connect.Username = true, []byte(name)
	n.frame = n.connect.Append(nil)
}

func (n *newcomer) failLogin(code packet.Code, rule, why string) *gate.Refusal {
	n.peer.Deny(packet.CONNECT, rule, gate.ActionDeny, why)
	n.peer.LoginFailed()
	return &gate.Refusal{Code: code, Why: why}
}
