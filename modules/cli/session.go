package cli

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/pkg/browser"
	"golang.org/x/oauth2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"rise.dev/rise/platform/credential"
	"rise.dev/rise/platform/files"
)

const loginTimeout = 5 * time.Minute

// cachedSession returns a context's session, and renews it if it must or is told to. Clients that
// start together take turns, so one browser window opens.
func cachedSession(ctx context.Context, server, contextName string, renew bool, logIn func() (*oauth2.Token, error)) (*oauth2.Token, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	path := filepath.Join(cache, "rise", "sessions", fmt.Sprintf("%x", sha256.Sum256([]byte(server+" "+contextName))))
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	lock, err := files.Lock(ctx, path+".lock", loginTimeout)
	if err != nil {
		return nil, err
	}
	defer lock.Close()

	token := new(oauth2.Token)
	content, _ := os.ReadFile(path) // a missing or damaged file only costs a login
	if !renew && json.Unmarshal(content, token) == nil && time.Until(token.Expiry) > renewalMargin {
		return token, nil
	}
	if token, err = logIn(); err != nil {
		return nil, err
	}
	if content, err = json.Marshal(token); err != nil { //nolint:gosec // the file is private
		return nil, err
	}
	return token, files.Replace(path, content)
}

// logIn sends the person through their browser, and redeems the code that comes back to a loopback port.
func logIn(ctx context.Context, server *rest.Config, openBrowser bool, messages io.Writer) (*oauth2.Token, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, loginTimeout, fmt.Errorf("the login was not finished within %v", loginTimeout))
	defer cancel()
	issuer, err := credential.Discover(ctx, server)
	if err != nil {
		return nil, err
	}
	if !strings.HasPrefix(issuer.LoginURL, "https://") || !strings.HasPrefix(issuer.CodeURL, "https://") {
		return nil, errors.New("this Rise has no identity provider; its operator sets one with --oidc-issuer")
	}
	client, err := rest.HTTPClientFor(server)
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	state, verifier := rand.Text(), oauth2.GenerateVerifier()
	oauth := oauth2.Config{
		ClientID: "rise", RedirectURL: "http://" + listener.Addr().String() + "/",
		Endpoint: oauth2.Endpoint{AuthURL: issuer.LoginURL, TokenURL: issuer.CodeURL, AuthStyle: oauth2.AuthStyleInParams},
	}
	address := oauth.AuthCodeURL(state, oauth2.S256ChallengeOption(verifier))
	fmt.Fprintf(messages, "To log in, open this in a browser on this computer:\n\n  %s\n\n", address)
	if openBrowser {
		browser.Stdout = messages   // a plugin's standard output is for the token
		go browser.OpenURL(address) //nolint:errcheck // the address is on the screen
	}
	answer, err := awaitRedirect(ctx, listener, state)
	if err != nil {
		return nil, err
	}
	if !answer.Has("code") {
		return nil, errors.New("the identity provider refused the login")
	}
	token, err := oauth.Exchange(context.WithValue(ctx, oauth2.HTTPClient, client), answer.Get("code"), oauth2.VerifierOption(verifier))
	var status metav1.Status
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok && json.Unmarshal(refusal.Body, &status) == nil {
		return nil, errors.New("the login failed: " + status.Message)
	}
	return token, err
}

func awaitRedirect(ctx context.Context, listener net.Listener, state string) (url.Values, error) {
	answers := make(chan url.Values, 1)
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("state") != state {
			http.NotFound(w, r)
			return
		}
		const page = "You can close this page and go back to the terminal.\n"
		w.Header().Set("Content-Length", fmt.Sprint(len(page)))
		fmt.Fprint(w, page)
		_ = http.NewResponseController(w).Flush() // the server closes next
		select {
		case answers <- r.URL.Query():
		default:
		}
	})}
	go server.Serve(listener) //nolint:errcheck // it ends with Close
	defer server.Close()
	select {
	case answer := <-answers:
		return answer, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
