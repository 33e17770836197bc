// The panels: their curves, and their zoom, which stays while the curves move.

let view, frame, limits = {}, zoom = {}, fitting = false
const named = name => view.model.document.get_model_by_name(name)

// The ticks of a log axis: decades, multiples within them, or even steps once those are too few.
globalThis.logTicks = ({start, end}) => {
  const low = Math.min(start, end), high = Math.max(start, end), decades = Math.log10(high / low)
  if (!(decades > 0 && decades < Infinity)) return {major: [], minor: []}
  const within = ticks => ticks.map(x => +x.toPrecision(14)).filter(x => low <= x && x <= high)
  const count = (from, length) => Array.from({length}, (_, step) => from + step)
  const powers = count(Math.floor(Math.log10(low)), Math.ceil(decades) + 1)
  const multiples = (factors, stride = 1) =>
    within(powers.filter(n => n % stride === 0).flatMap(n => factors.map(factor => factor * 10 ** n)))
  const minor = decades < 10 ? multiples(count(1, 9)) : []
  if (decades >= 3) return {major: multiples([1], Math.ceil(decades / 8)), minor}
  if (decades >= 0.5) return {major: multiples(decades >= 1.2 ? [1, 2, 5] : [1, 1.5, 2, 3, 4, 5, 7]), minor}
  const unit = 10 ** Math.floor(Math.log10((high - low) / 8))
  const step = unit * [1, 2, 2.5, 5, 10].find(factor => factor * unit * 8 >= high - low)
  return {major: within(count(Math.floor(low / step), 10).map(n => n * step)), minor}
}

// The span of x that a pixel of the window covers, if it lies in a panel.
export function plotAt(clientX, clientY) {
  for (const {el, frame} of view?.child_views ?? []) {
    const {left, top} = el.getBoundingClientRect(), x = clientX - left
    if (frame.bbox.contains(x, clientY - top)) return [x - 0.5, x + 0.5].map(at => frame.x_scale.invert(at))
  }
}

function fit() {
  fitting = true
  for (const part in limits) {
    const [start, end] = zoom[part] ?? limits[part]
    named(part).setv({start, end})
  }
  fitting = false
}

async function embed(item, zoomed) {
  const old = view
  view = (await Bokeh.embed.embed_item(item, "panels")).roots[0]
  if (old) {
    Bokeh.documents.splice(Bokeh.documents.indexOf(old.model.document), 1)
    old.remove()
  }
  for (const part of ["x", "upper", "lower"]) {
    const range = named(part)
    range.change.connect(() => {
      const ends = [range.start, range.end], [start, end] = zoom[part] ?? limits[part] ?? ends
      if (fitting || (ends[0] === start && ends[1] === end) || !(ends[0] < ends[1])) return
      zoom[part] = ends
      zoomed()
    })
  }
}

// `panels` fetches new ones, and `zoomed` is called when the user zooms.
export async function showPlot(answer, panels, zoomed) {
  if (JSON.stringify(frame) !== JSON.stringify(answer.frame)) {
    const sameAxis = frame?.labels[0] === answer.frame.labels[0]
    zoom = !frame ? answer.zoom : sameAxis && zoom.x ? {x: zoom.x} : {}
    await embed(await panels(), zoomed)
    frame = answer.frame
  }
  const columns = Object.entries(answer.columns)
  named("curves").data = Object.fromEntries(
    columns.map(([name, values]) => [name, values.map(value => value ?? NaN)]))
  limits = answer.limits
  fit()
}

export function unzoom() {
  zoom = {}
  fit()
}

export const zoomQuery = () =>
  Object.entries(zoom).map(([part, ends]) => `&zoom-${part}=${ends.map(encodeURIComponent)}`).join("")
