package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

// search asks Elasticsearch directly, with no pause after the commit.
func (s *story) search(ctx context.Context) error {
	if err := s.write(ctx, 5, "UPDATE t_order_1 SET status = 'REFUNDED' WHERE user_id = 3"); err != nil {
		return err
	}
	node, _, _ := strings.Cut(s.address, ",")
	endpoint, err := url.JoinPath(node, s.target, "_search")
	if err != nil {
		return err
	}
	const query = `{"query": {"match": {"status": {"query": "refnuded", "fuzziness": "AUTO"}}}}`
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, strings.NewReader(query))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("searching: %s", response.Status)
	}
	var result struct {
		Hits struct {
			Hits []struct {
				ID string `json:"_id"`
			}
		}
	}
	if err := json.NewDecoder(response.Body).Decode(&result); err != nil {
		return err
	}
	if len(result.Hits.Hits) == 0 {
		return errors.New("the search did not find the row just committed")
	}
	s.say("   At once, a fuzzy search for \"refnuded\" finds order %s.", result.Hits.Hits[0].ID)
	return nil
}
