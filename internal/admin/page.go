package admin

import (
	"embed"
	"net/http"
	"path"
)

//go:embed page
var page embed.FS

// pageTypes names the types itself, as a system's table may have them wrong and nosniff is set.
var pageTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

func routePage(mux *http.ServeMux) {
	files, _ := page.ReadDir("page") // it is embedded
	for _, file := range files {
		name, pattern := file.Name(), file.Name()
		if name == "index.html" {
			pattern = "{$}"
		}
		mux.HandleFunc("GET /"+pattern, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", pageTypes[path.Ext(name)])
			http.ServeFileFS(w, r, page, "page/"+name)
		})
	}
}
