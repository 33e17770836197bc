// The sliders, boxes and menus. Text from a model only ever goes into `textContent` or a value.

const STEPS = 1000
let rows = []

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties)
  made.append(...children)
  return made
}

export function fill(menu, options, value) {
  if (JSON.stringify([...menu.options].map(option => option.value)) !== JSON.stringify(options))
    menu.replaceChildren(...options.map(option => new Option(option, option)))
  menu.value = value
  return menu
}

// A menu returns from an option that was refused, so the next arrow key must step over that.
export function skipRefused(option) {
  const menu = document.activeElement
  if (menu.tagName !== "SELECT") return
  const refused = [...menu.options].findIndex(({value}) => value === option)
  if (refused < 0) return
  menu.onkeydown = ({key}) => {
    const step = {ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1}[key]
    if ((refused - menu.selectedIndex) * step > 0 && menu.options[refused + step]) menu.selectedIndex = refused
    menu.onkeydown = null
  }
  menu.onblur = () => menu.onkeydown = null
}

// From a value to the slider's position, and back to a value of few digits.
function scale({low, high, log, shift, whole}) {
  if (whole) return {steps: high - low, position: value => value - low, value: at => low + at}
  const even = log ? value => Math.log(value + shift) : value => value
  const step = (even(high) - even(low)) / STEPS
  function value(at) {
    if (at === 0 || at === STEPS) return at ? high : low
    const place = even(low) + at * step, exact = log ? Math.exp(place) - shift : place
    const unit = 10 ** Math.floor(Math.log10(log ? step * Math.exp(place) : step))
    return Math.min(high, Math.max(low, +(Math.round(exact / unit) * unit).toPrecision(12)))
  }
  return {steps: STEPS, position: value => (even(value) - even(low)) / step, value}
}

const written = number =>
  number && (Math.abs(number) < 1e-4 || Math.abs(number) >= 1e9) ? number.toExponential() : `${number}`

function row(control, send) {
  const {name, options, spellings} = control
  const units = ["", "1"].includes(control.units) ? "" : ` ${control.units}`
  const range = [control.low, control.high].map(end => written(+end.toPrecision(6))).join(" to ")
  const meaning = [control.meaning, options.length ? "" : range + units].filter(Boolean).join("; ")
  let title = element("span", {}, units ? `${name} [${control.units}]` : name)
  if (spellings.length > 1) {
    title = fill(element("select", {ariaLabel: `held for ${name}`}), spellings, name)
    title.onchange = () => send("hold", title.value)
  }
  const node = element("fieldset", {className: "control"}, title)
  let set
  if (options.length) {
    const menu = element("select", {className: "options", ariaLabel: name})
    menu.onchange = () => send("type", menu.value, name)
    node.append(menu)
    set = value => fill(menu, options, value)
  } else {
    const {steps, position, value} = scale(control)
    const slider = element("input", {type: "range", max: steps, ariaLabel: `slider ${name}`})
    const box = element("input", {type: "text", ariaLabel: name})
    let typing = false
    slider.oninput = () => send("slide", box.value = written(value(+slider.value)), name)
    box.oninput = () => typing = true
    box.onblur = () => typing = false
    box.onchange = () => {
      typing = false
      send("type", box.value, name)
    }
    node.append(slider, box)
    set = now => {
      if (value(+slider.value) !== now) slider.value = position(now)
      box.title = written(now)
      // A longer one would hide its exponent past the end of the box.
      const isLong = box.title.length > 10 && !control.whole
      if (!typing) box.value = isLong ? written(+now.toPrecision(6)) : box.title
    }
  }
  node.append(element("small", {}, meaning))
  return {name, node, title, set, key: JSON.stringify(control)}
}

export function showControls({controls, values, used}, send) {
  // Only the rows that differ are replaced, and the focus passes to its place in the new one.
  const old = rows
  rows = controls.map((control, at) => old[at]?.key === JSON.stringify(control) ? old[at] : row(control, send))
  for (const {node} of old.slice(rows.length)) node.remove()
  rows.forEach(({node}, at) => {
    if (!old[at]) document.getElementById("controls").append(node)
    else if (old[at].node !== node) {
      const focused = [...old[at].node.children].indexOf(document.activeElement)
      old[at].node.replaceWith(node)
      node.children[focused]?.focus()
    }
  })
  for (const {name, node, title, set} of rows) {
    node.disabled = !used.includes(name)
    title.value = name
    set(values[name])
  }
}
