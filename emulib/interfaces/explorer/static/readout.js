// The models' values at the pointer or finger. The server evaluates them there.

import {element} from "./controls.js"
import {plotAt} from "./plot.js"

const panels = document.getElementById("panels"), box = document.getElementById("readout")

// The number of fewest digits between two others, so that k = 1 can be pointed at.
function roundest(low, high) {
  if (low <= 0 && 0 <= high) return 0
  const rounded = Array.from({length: 16}, (_, digits) => +((low + high) / 2).toPrecision(digits + 1))
  return rounded.find(x => low <= x && x <= high) ?? low
}

// `read` fetches the rows at an x. The function returned reads again where the pointer is.
export function followPointer(read) {
  let pointer, stale = false, busy = false
  async function update() {
    stale = true
    if (busy) return
    box.ariaBusy = busy = true
    while (stale) {
      stale = false
      const at = pointer, span = at && plotAt(at.clientX, at.clientY)
      const found = span && await read(roundest(...span)).catch(() => null)
      box.hidden = !found || !pointer
      if (box.hidden) continue
      box.replaceChildren(...found.rows.map(row => element("tr", {}, ...row.map(text => element("td", {}, text)))))
      const left = at.clientX - box.offsetWidth - 14
      box.style.left = `${left > 0 ? left : Math.min(at.clientX + 14, innerWidth - box.offsetWidth)}px`
      box.style.top = `${Math.max(0, at.clientY - box.offsetHeight - 14)}px`
    }
    box.ariaBusy = busy = false
  }
  function moveTo(event) {
    pointer = event
    update()
  }
  // A finger's readout stays once it lifts, until the next touch elsewhere.
  for (const name of ["pointerdown", "pointermove"])
    addEventListener(name, event => moveTo(panels.contains(event.target) ? event : null), true)
  panels.onpointerleave = ({pointerType}) => pointerType === "mouse" && moveTo(null)
  addEventListener("scroll", () => moveTo(null))
  return update
}
