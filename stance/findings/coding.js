// The page on which one person votes on a sheet's texts. Users' text is only ever set as text.
"use strict";

const find = (selector) => document.querySelector(selector);
const sheet = JSON.parse(find("#sheet").textContent); // { id, rows, labels, codebook }
const { rows, labels } = sheet;
const END = rows.length; // the place after the last row
// Where the labels are digits, as on a scale from 0 to 4, each is its own key.
const keys = labels.every((label) => /^\d$/.test(label)) ? labels : [..."123456789"];

let coder = "";
let answers = []; // for each row: { vote, note, time, isPutOff, isInFile }
let place = 0;
let trail = []; // the places that Back returns to
let browserKeeps = true;
let shownAt = 0;
const seconds = []; // that each new vote took

// The browser's store has an item for each row, so a vote writes little, and two tabs cannot undo each other.

function stored(...name) {
  try {
    return JSON.parse(localStorage.getItem(JSON.stringify([sheet.id, ...name])));
  } catch {
    browserKeeps = false;
    return null;
  }
}

function store(value, ...name) {
  try {
    localStorage.setItem(JSON.stringify([sheet.id, ...name]), JSON.stringify(value));
  } catch {
    browserKeeps = false;
  }
}

const identity = (name) => name.toLowerCase();
const storedAnswer = (row) => stored(identity(coder), row.row) ?? {};

function keep(at, changes) {
  answers[at] = { ...answers[at], ...changes };
  store(answers[at], identity(coder), rows[at].row);
}

// Between two saves of one coder, a row's later time wins. So it must rise, even on a computer whose clock is behind.
function change(changes) {
  const time = Math.max(Date.now(), (Date.parse(answers[place].time) || 0) + 1);
  keep(place, { ...changes, time: new Date(time).toISOString(), isInFile: false });
}

const unsaved = () => answers.filter((answer) => answer.time && !answer.isInFile).length;
const isWaiting = (answer) => answer.isPutOff && !answer.vote;

// Moving through the sheet

// False if the last coder would rather keep their unsaved votes.
function begin(name) {
  if (identity(name) !== identity(coder)) {
    if (!browserKeeps && unsaved() && !confirm(`The votes of ${coder} are in no file. Lose them?`)) return false;
    coder = name;
    answers = rows.map(storedAnswer);
  }
  store(coder, "coder");
  showWelcome(false);
  resume();
  return true;
}

function resume() {
  trail = [];
  show(nextPlace(-1));
}

// The first row that is still new. Then come those that were put off, in turn.
function nextPlace(from) {
  const candidates = [
    answers.findIndex((answer) => !answer.vote && !answer.isPutOff),
    answers.findIndex((answer, at) => !answer.vote && at > from),
    answers.findIndex((answer) => !answer.vote),
  ];
  return candidates.find((at) => at >= 0) ?? END;
}

function goTo(at) {
  if (at !== place) trail.push(place);
  show(at);
}

function vote(label) {
  if (place === END) return;
  if (!answers[place].vote) seconds.push((performance.now() - shownAt) / 1000);
  change({ vote: label });
  say(`Text ${place + 1}: ${label}`);
  goTo(nextPlace(place));
}

function goOn() {
  if (answers[place].vote) return goTo(place + 1 < END ? place + 1 : nextPlace(place));
  keep(place, { isPutOff: true });
  say(`Text ${place + 1} is put off, and will come back.`);
  goTo(nextPlace(place));
}

// What is on the screen

const counted = (count, thing) => `${count.toLocaleString("en")} ${thing}${count === 1 ? "" : "s"}`;

function say(words, isAlarm = false) {
  find("#message").textContent = words;
  find("#message").classList.toggle("alarm", isAlarm);
}

function showWelcome(isShown) {
  find("#welcome").hidden = !isShown;
  for (const part of ["header", "main", "footer"]) find(part).hidden = isShown;
  if (isShown) find("#name").select();
}

function show(at) {
  place = at;
  shownAt = performance.now();
  const row = rows[at] ?? { query: "Thank you", text: "Every text has your vote. Save the file, and send it back." };
  const answer = answers[at] ?? {};
  find("#query").textContent = row.query || "Choose a label";
  find("#text").textContent = row.text;
  find("#place").textContent = at === END ? "Done" : `Text ${at + 1}${isWaiting(answer) ? ", which you put off" : ""}`;
  find("#note").value = answer.note ?? "";
  find("#note").hidden = !answer.note;
  find("#on span").textContent = answer.vote ? "Next" : "Later";
  find("#back").disabled = at === 0 && !trail.length;
  for (const button of [find("#on"), find("#write"), ...labelButtons]) button.disabled = at === END;
  labelButtons.forEach((button, number) => button.setAttribute("aria-pressed", labels[number] === answer.vote));
  showProgress();
  find("main").scrollTop = 0;
  find("main").focus(); // so that the arrows scroll the text, and a screen reader goes on from it
}

function showProgress() {
  const voted = answers.filter((answer) => answer.vote).length;
  const waiting = answers.filter(isWaiting).length;
  const recent = seconds.slice(-21).sort((a, b) => a - b); // their median, which a coffee break does not move
  const minutes = Math.ceil(((END - voted) * recent[recent.length >> 1]) / 60);
  const timeLeft = recent.length >= 3 && minutes ? `, about ${minutes} min left` : "";
  find("#coder").textContent = coder;
  find("#progress").textContent = `${voted} of ${END}${timeLeft}`;
  Object.assign(find("progress"), { max: END, value: voted });
  Object.assign(find("#postponed"), { hidden: !waiting, textContent: `${waiting} put off` });

  const warnings = [];
  if (unsaved()) warnings.push(`Not in a file yet: your answers on ${counted(unsaved(), "text")}.`);
  if (!browserKeeps) warnings.push("This browser keeps nothing, so save before you close the page.");
  find("#unsaved").textContent = warnings.join(" ") || (voted ? "Every vote is in a file." : "No votes yet.");
  find("#unsaved").classList.toggle("alarm", !browserKeeps || (voted === END && unsaved() > 0));
}

// The saved file is the sheet, with this person's votes. Its cells are spelled as the package spells them.

const FORMULA = /^[\s"']*[=+\-@]/; // a spreadsheet would run such a cell, unless an apostrophe comes first
const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$/;
const guarded = (text) => (FORMULA.test(text) && !NUMBER.test(text) ? `'${text}` : text);
const unguarded = (text) => (text.startsWith("'") && FORMULA.test(text) ? text.slice(1) : text);
const csvLine = (cells) => cells.map((cell) => `"${guarded(cell).replaceAll('"', '""')}"`).join(",") + "\r\n";

function save() {
  const records = rows.map(({ row, query, text, choose_from, drawn_by, frame }, at) => {
    const { vote = "", note = "", time = "" } = answers[at];
    return { row, query, text, vote1: vote, coder, note, voted_at: time, choose_from, drawn_by, frame };
  });
  const lines = [Object.keys(records[0]), ...records.map(Object.values)].map(csvLine);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" })); // the mark says UTF-8
  link.download = `${coder.replace(/[^\p{L}\p{M}\p{N}]+/gu, "-").replace(/^-|-$/g, "") || "votes"}.csv`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
  answers.forEach((answer, at) => answer.time && keep(at, { isInFile: true }));
  showProgress();
  const waiting = answers.filter(isWaiting).length;
  const reminder = waiting ? ` Before you send it, vote on the ${counted(waiting, "text")} that you put off.` : "";
  say(`Look for ${link.download} among your downloads.${reminder}`, waiting > 0);
}

function csvRecords(text) {
  const lines = [[]];
  for (const [, quoted, bare, end] of text.matchAll(/(?:"([^"]*(?:""[^"]*)*)"|([^",\r\n]*))(,|\r?\n|$)/gy)) {
    lines.at(-1).push(unguarded(bare ?? quoted.replaceAll('""', '"')));
    if (end !== ",") lines.push([]);
  }
  const [header, ...body] = lines.filter((cells) => cells.some(Boolean));
  return body.map((cells) => Object.fromEntries(header.map((name, column) => [name, cells[column] ?? ""])));
}

// The file's answers join those in the browser, and the later of two wins.
async function open(file) {
  const records = new Map(csvRecords(await file.text()).map((record) => [record.row, record]));
  const own = rows.map((row) => records.get(row.row));
  if (!own.every((record) => record?.coder && (!record.vote1 || labels.includes(record.vote1)))) {
    return say(`${file.name} is not as this page saves it. Choose a file that you saved here.`, true);
  }
  if (!begin(own[0].coder)) return;
  own.forEach(({ vote1, note, voted_at: time = "" }, at) => {
    const isLater = (vote1 || note) && time >= (answers[at].time ?? "");
    if (isLater) keep(at, { vote: vote1 || answers[at].vote, note, time, isInFile: true });
  });
  resume();
  say(`Going on from ${file.name}.`);
}

// Buttons and keys

const labelButtons = labels.map((label, number) => {
  const button = document.createElement("button");
  if (keys[number]) {
    button.append(Object.assign(document.createElement("kbd"), { textContent: keys[number] }));
    button.setAttribute("aria-keyshortcuts", keys[number]);
  }
  button.append(Object.assign(document.createElement("bdi"), { textContent: label }));
  button.onclick = (event) => event.detail > 1 || vote(label); // a double click must not vote on an unread text
  return button;
});
find("#labels").append(...labelButtons);
for (const key of document.querySelectorAll("kbd")) key.setAttribute("aria-hidden", true);

find("#welcome").onsubmit = (event) => {
  event.preventDefault();
  const name = find("#name").value.normalize().trim().replace(/\s+/g, " ");
  say(name ? "" : "Give a name.", !name);
  if (name) begin(name);
};
find("#coder").onclick = () => showWelcome(true);
find("#back").onclick = () => show(trail.pop() ?? place - 1);
find("#on").onclick = goOn;
find("#postponed").onclick = () => goTo(answers.findIndex(isWaiting));
find("#save").onclick = save;
find("#write").onclick = () => Object.assign(find("#note"), { hidden: false }).focus();
find("#note").oninput = (event) => {
  change({ note: event.target.value });
  showProgress();
};
find("#help").hidden = !sheet.codebook;
find("#help").onclick = () => sheet.codebook && find("dialog").showModal();
find("#codebook").textContent = sheet.codebook;
for (const button of document.querySelectorAll(".open")) button.onclick = () => find("#file").click();
find("#file").onchange = async ({ target }) => {
  await open(target.files[0]);
  target.value = ""; // so that the same file can be chosen again
};

const SHORTCUTS = { arrowleft: "#back", arrowright: "#on", n: "#write", c: "#help", s: "#save" };
document.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (find("main").hidden || find("dialog").open) return;
  if (event.target === find("#note")) {
    if (["Enter", "Escape"].includes(event.key)) find("main").focus();
    return;
  }
  const digit = event.code.match(/^Digit(\d)$/)?.[1] ?? event.key; // on some keyboards a digit needs Shift
  const shortcut = SHORTCUTS[event.key.toLowerCase()];
  const button = labelButtons[keys.indexOf(digit)] ?? (shortcut && find(shortcut));
  if (!button) return;
  event.preventDefault();
  if (!event.repeat) button.click(); // a key that is held down counts once
};

window.onbeforeunload = (event) => {
  if (!browserKeeps && unsaved()) event.preventDefault();
};
// Another tab has changed the store.
window.onstorage = () => {
  if (!coder || !browserKeeps) return;
  answers = rows.map((row, at) => ({ ...answers[at], ...storedAnswer(row) }));
  showProgress();
};

const lastCoder = stored("coder");
if (lastCoder) begin(lastCoder);
else showWelcome(true);
