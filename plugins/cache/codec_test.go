package cache

import (
	"database/sql"
	"encoding/json"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"
)

// publicUser marshals as an API would show it.
type publicUser struct{ Name, Email string }

func (u publicUser) MarshalJSON() ([]byte, error) {
	return json.Marshal(map[string]string{"Name": u.Name})
}

func TestMarshalersThatLoseFields(t *testing.T) {
	type event struct {
		time.Time
		Name string
	}
	type day struct{ time.Time }
	type whole struct {
		At    time.Time
		Day   *day
		Raw   json.RawMessage
		Big   *big.Int
		Hosts map[netip.Addr]sql.NullString
	}
	for valueType, want := range map[reflect.Type]string{
		reflect.TypeFor[[]*publicUser](): "not unmarshal",
		reflect.TypeFor[event]():         "embedded Time",
		reflect.TypeFor[whole]():         "",
	} {
		if loss := shapeOf(valueType).loss; !strings.Contains(loss, want) || want == "" && loss != "" {
			t.Errorf("%s: got the loss %q, want %q", valueType, loss, want)
		}
	}
}
