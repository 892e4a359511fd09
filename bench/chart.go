package main

import (
	"fmt"
	"html"
	"math"
	"strings"
)

// The chart's layout, in pixels.
const (
	chartWidth = 900
	margin     = 16
	plotLeft   = 400
	plotWidth  = 430
	rowHeight  = 20
)

const (
	barColour    = "#2f6fb3"
	rivalColour  = "#d9822b"
	inkColour    = "#1f2328"
	mutedColour  = "#656d76"
	gridColour   = "#d8dee4"
	canvasColour = "#ffffff"
)

// canvas draws from the top down.
type canvas struct {
	strings.Builder
	y int
}

// chart draws lockstep's ratio in each case as SVG.
func chart(results []result) string {
	c := &canvas{y: margin + 8}
	c.legend()
	c.panel("Time over the plain driver's: shorter is better", latencySection, results)
	c.panel("Throughput over the baseline's: longer is better", rateSection, results)
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" `+
		`font-family="Helvetica, Arial, sans-serif" font-size="12">`+"\n"+`<rect width="%[1]d" height="%[2]d" fill="%[3]s"/>`+"\n%[4]s</svg>\n",
		chartWidth, c.y+margin, canvasColour, c.String())
}

func (c *canvas) legend() {
	c.bar(plotLeft, 20)
	c.text(plotLeft+26, "start", inkColour, "lockstep")
	c.dot(plotLeft + 120)
	c.text(plotLeft+130, "start", inkColour, "textbook capture")
	c.tick(plotLeft + 255)
	c.text(plotLeft+263, "start", inkColour, "target")
}

func (c *canvas) panel(title string, s *section, all []result) {
	var results []result
	limit := 2.0
	for _, r := range all {
		if r.method.section == s {
			results = append(results, r)
			limit = max(limit, math.Ceil(r.ratio(lockstepName)), math.Ceil(r.rival()))
		}
	}
	x := func(ratio float64) float64 { return plotLeft + ratio/limit*plotWidth }

	c.y += 30
	fmt.Fprintf(c, `<text x="%d" y="%d" font-size="14" font-weight="bold" fill="%s">%s</text>`+"\n", margin, c.y+4, inkColour, html.EscapeString(title))
	c.y += 12
	for ratio := 0.0; ratio <= limit; ratio += math.Ceil(limit / 10) {
		colour := gridColour
		if ratio == 1 {
			colour = mutedColour
		}
		c.text(x(ratio), "middle", mutedColour, fmt.Sprint(ratio, "×"))
		c.rect(x(ratio)-0.5, c.y+9, 1, len(results)*rowHeight+2, colour)
	}
	for _, r := range results {
		c.y += rowHeight
		label := r.label()
		if s == rateSection {
			label += ", over " + r.measures[0].variant
		}
		c.text(plotLeft-8, "end", inkColour, label)
		c.bar(plotLeft, x(r.ratio(lockstepName))-plotLeft)
		if r.rival() != 0 {
			c.dot(x(r.rival()))
		}
		for _, v := range r.verdicts() {
			if v.ratio != 0 {
				c.tick(x(v.ratio))
			}
		}
		c.text(chartWidth-margin, "end", inkColour, formatRatio(r.ratio(lockstepName)))
	}
	c.y += 10
}

// rival returns the textbook's ratio, or zero if it is absent or is the baseline.
func (r result) rival() float64 {
	if r.measures[0].variant == textbookName {
		return 0
	}
	return r.ratio(textbookName)
}

// ratio is zero for a variant that the case does not have.
func (r result) ratio(variant string) float64 {
	if m, ran := r.of(variant); ran {
		return m.over(r.measures[0])
	}
	return 0
}

func (c *canvas) text(x float64, anchor, colour, text string) {
	fmt.Fprintf(c, `<text x="%.1f" y="%d" text-anchor="%s" fill="%s">%s</text>`+"\n", x, c.y+4, anchor, colour, html.EscapeString(text))
}

func (c *canvas) rect(x float64, y int, width float64, height int, colour string) {
	fmt.Fprintf(c, `<rect x="%.1f" y="%d" width="%.1f" height="%d" fill="%s"/>`+"\n", x, y, width, height, colour)
}

func (c *canvas) bar(x, width float64) { c.rect(x, c.y-6, width, 12, barColour) }

func (c *canvas) tick(x float64) { c.rect(x-1.5, c.y-9, 3, 18, inkColour) }

func (c *canvas) dot(x float64) {
	fmt.Fprintf(c, `<circle cx="%.1f" cy="%d" r="4.5" fill="%s" stroke="%s"/>`+"\n", x, c.y, rivalColour, canvasColour)
}
