package dashboard

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/taskhub-go/durable/internal/ids"
)

// A notice says that an action is done. It travels from the action to the next page in a cookie, which no address can
// set, and which any server of the hub can read. The cookie is named after that page, so that no other tab takes it.

// noticeSeconds is how long a notice waits for its page.
const noticeSeconds = 60

// noticeCookie sets no path, so the cookie gets that of the dashboard, wherever the dashboard is mounted.
func noticeCookie(address, notice string, maxAge int) *http.Cookie {
	address, _, _ = strings.Cut(address, "#")
	return &http.Cookie{
		Name:     "taskhub-notice-" + ids.Derive(address)[:8],
		Value:    url.QueryEscape(notice),
		MaxAge:   maxAge,
		HttpOnly: true,
		SameSite: http.SameSiteStrictMode,
	}
}

// redirectWithNotice sends the browser to an address that [Address] has made. That page shows the notice once.
func (x *exchange) redirectWithNotice(address, notice string) {
	if notice != "" {
		http.SetCookie(x.w, noticeCookie(address, notice, noticeSeconds))
	}
	Redirect(x.w, address)
}

// takeNotice returns the notice that waits for the request's page, if any, and has the browser forget it.
func (x *exchange) takeNotice(page string) string {
	if x.Method != http.MethodGet || x.Header.Get(refreshHeader) != "" {
		return ""
	}
	deletion := noticeCookie(Address(page, x.query), "", -1)
	cookie, err := x.Cookie(deletion.Name)
	if err != nil {
		return ""
	}
	http.SetCookie(x.w, deletion)
	notice, _ := url.QueryUnescape(cookie.Value) // A value that is not ours gives no notice.
	return notice
}
