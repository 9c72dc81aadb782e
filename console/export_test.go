package console

import (
	"net/http"
	"time"
)

// SetPatience sets how long a console's pages wait for their readings.
func SetPatience(h http.Handler, d time.Duration) { h.(*console).readings.patience = d }
