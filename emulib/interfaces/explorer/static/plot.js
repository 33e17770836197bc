// The panels: their curves, and their zoom, which stays while the curves move.

let view, frame, room = {}, zoom = {}, fitting = false
const named = name => view.model.document.get_model_by_name(name)

function fit() {
  fitting = true
  for (const part in room) {
    const [start, end] = zoom[part] ?? room[part]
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
      const ends = [range.start, range.end], [start, end] = zoom[part] ?? room[part] ?? ends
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
  room = answer.room
  fit()
}

export function unzoom() {
  zoom = {}
  fit()
}

export const zoomQuery = () =>
  Object.entries(zoom).map(([part, ends]) => `&zoom-${part}=${ends.map(encodeURIComponent)}`).join("")
