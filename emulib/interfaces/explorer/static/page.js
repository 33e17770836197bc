// Sends each change to the server, one at a time, and shows the view that comes back.

import {element, fill, showControls} from "./controls.js"
import {showPlot, unzoom, zoomQuery} from "./plot.js"

const byId = id => document.getElementById(id)
const waiting = []
let view, refusal = "", busy = false, timer

async function ask(path, query) {
  const response = await fetch(`${path}?${new URLSearchParams(query)}`)
  if (response.ok) return response.json()
  const reason = await response.json().catch(() => ({refusal: `the server failed (${response.status})`}))
  throw new Error(reason.refusal)
}

// Moves of one slider that wait together are drawn once, so a slow model builds up no queue.
function send(action, text = "", name = "") {
  if (action === "slide" && waiting.at(-1)?.action === action && waiting.at(-1).name === name)
    waiting.pop()
  waiting.push({action, text, name})
  if (!busy) work()
}

async function work() {
  document.body.ariaBusy = busy = true
  while (waiting.length) {
    try {
      await show(await ask("view", {address: view.address, ...waiting.shift()}))
      refusal = ""
    } catch (error) {
      refusal = `Not changed: ${error instanceof TypeError ? "the server does not answer" : error.message}`
    }
    showWords()
  }
  showForm()
  document.body.ariaBusy = busy = false
}

async function show(answer) {
  await showPlot(answer, () => ask("panels", {address: answer.address}), keepAddress)
  view = answer
}

function showWords() {
  const alarm = refusal || view.outside
  byId("status").textContent = alarm || view.differences
  byId("status").className = alarm ? "alarm" : ""
  for (const id of ["title", "derived", "python"]) byId(id).textContent = view[id]
  document.title = view.title
  byId("captions").replaceChildren(...view.captions.map(text => element("p", {}, text)))
}

function showForm() {
  for (const [id, [options, value]] of Object.entries(view.menus))
    fill(byId(id), options, value).parentElement.hidden = options.length < 2
  byId("ref-follows").checked = byId("back").disabled = view.follows
  byId("pin").disabled = Boolean(view.outside)
  showControls(view, send)
  keepAddress()
}

function keepAddress() {
  const address = view.address + zoomQuery()
  for (const link of document.querySelectorAll("a[data-file]")) {
    if (view.outside) link.removeAttribute("href")
    else link.href = `${link.dataset.file}?${new URLSearchParams({address})}`
  }
  // Browsers limit how often the address may change.
  clearTimeout(timer)
  timer = setTimeout(() => history.replaceState(null, "", `?${address}`), 100)
}

const open = address => ask("view", {address, action: "open"})
await show(await open(location.search.slice(1)).catch(error => {
  refusal = `The address was not used: ${error.message}`
  return open("")
}))
for (const id in view.menus) byId(id).onchange = ({target}) => target.value && send(id, target.value)
for (const id of ["pin", "back"]) byId(id).onclick = () => send(id)
byId("ref-follows").onchange = ({target}) => send("ref-follows", target.checked)
byId("unzoom").onclick = () => {
  unzoom()
  keepAddress()
}
showWords()
showForm()
document.body.ariaBusy = false
