// Sends each change to the server, one at a time, and shows the view that comes back.

import {element, fill, showControls, skipRefused} from "./controls.js"
import {showPlot, unzoom, zoomQuery} from "./plot.js"
import {followPointer} from "./readout.js"

const byId = id => document.getElementById(id)
const TOKEN = /token=[0-9a-f]{48}/
const token = location.search.match(TOKEN)?.[0]
const saves = document.querySelectorAll("[data-file]")
const waiting = []
let view, refusals = [], seen = [], cosmology = "", busy = false, timer

async function request(path, query) {
  const response = await fetch(`${path}?${new URLSearchParams(query)}`).catch(() => {
    throw new Error("the server does not answer")
  })
  if (response.ok) return response
  const reason = await response.json().catch(() => ({refusal: `the server failed (${response.status})`}))
  throw new Error(reason.refusal)
}

const ask = async (path, query) => (await request(path, query)).json()
const address = () => view.address + zoomQuery()

// Moves of one slider that wait together are drawn once, so a slow model builds up no queue.
function send(action, text = "", name = "") {
  if (action === "slide" && waiting.at(-1)?.action === action && waiting.at(-1).name === name)
    waiting.pop()
  waiting.push({action, text, name, seen})
  if (!busy) work()
}

async function work() {
  document.body.ariaBusy = busy = true
  while (waiting.length) {
    const {seen, ...change} = waiting.shift(), {action, text} = change, about = change.name || action
    // A refusal stays until its control is used again, or a later click or key makes a change.
    refusals = refusals.filter(refusal => refusal.about !== about && !seen.includes(refusal))
    try {
      if (action === "save") await save(text)
      else await show(await ask("view", {address: view.address, ...change}))
      if (["cosmology", "slide", "type", "back"].includes(action))
        cosmology = action === "cosmology" ? text : ""
    } catch (error) {
      refusals.push({about, text: `Not ${action === "save" ? "saved" : "changed"}: ${error.message}`})
      skipRefused(text)
    }
    showWords()
  }
  showForm()
  document.body.ariaBusy = busy = false
}

// It waits its turn like a change, so the file has all that was done before the click.
async function save(file) {
  const href = URL.createObjectURL(await (await request(file, {address: address()})).blob())
  element("a", {href, download: file}).click()
  setTimeout(() => URL.revokeObjectURL(href), 60_000)
}

async function show(answer) {
  await showPlot(answer, () => ask("panels", {address: answer.address}), redrawn)
  view = answer
  readAgain()
}

function showWords() {
  const alarm = [...refusals.map(({text}) => text), view.outside].filter(Boolean).join("\n")
  byId("status").textContent = alarm || view.differences
  byId("status").className = alarm ? "alarm" : ""
  for (const id of ["title", "derived", "python"]) byId(id).textContent = view[id]
  document.title = view.title
  byId("captions").replaceChildren(...view.captions.map(text => element("p", {}, text)))
}

function showForm() {
  for (const [id, [options, value]] of Object.entries(view.menus))
    fill(byId(id), options, value || cosmology).parentElement.hidden = options.length < 2
  byId("ref-follows").checked = byId("back").disabled = view.follows
  for (const button of [byId("pin"), ...saves]) button.disabled = Boolean(view.outside)
  showControls(view, send)
  keepAddress()
}

function keepAddress() {
  // Browsers limit how often the address may change.
  clearTimeout(timer)
  timer = setTimeout(() => history.replaceState(null, "", `?${token ? `${token}&` : ""}${address()}`), 100)
}

function redrawn() {
  keepAddress()
  readAgain()
}

function onClick(button, ...change) {
  button.onclick = () => {
    // Safari's buttons don't take the focus, so what is typed in a box would not be sent.
    if (document.activeElement.type === "text") document.activeElement.blur()
    send(...change)
  }
}

const readAgain = followPointer(x => ask("readout", {address: view.address, text: x}))
const open = address => ask("view", {address, action: "open"})
await show(await open(location.search.slice(1).replace(TOKEN, "")).catch(error => {
  refusals.push({text: `The address was not used: ${error.message}`})
  return open("")
}))
for (const event of ["pointerdown", "keydown"]) addEventListener(event, () => seen = [...refusals], true)
for (const id in view.menus) byId(id).onchange = ({target}) => target.value && send(id, target.value)
for (const id of ["pin", "back"]) onClick(byId(id), id)
for (const button of saves) onClick(button, "save", button.dataset.file)
byId("ref-follows").onchange = ({target}) => send("ref-follows", target.checked)
byId("unzoom").onclick = () => {
  unzoom()
  redrawn()
}
showWords()
showForm()
document.body.ariaBusy = false
