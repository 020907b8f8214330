// File names are untrusted, so all data from the server is inserted as text nodes, never as markup.

const MAX_CONCURRENT_REQUESTS = 3;
const CHART = { width: 520, height: 130, left: 60, top: 8, bottom: 20, minBarCount: 12 };
const SECONDS_BY_UNIT = [["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];

/** The tables by name. Each gains `loads` and `source` when they have been fetched, or `fetchError`. */
let tablesByName = new Map();

const getElement = (id) => document.getElementById(id);
const getSelectedTableName = () => decodeURIComponent(location.hash.slice(1));
const formatCount = (count) => count?.toLocaleString("en") ?? "–";
const formatTime = (millis) => (millis ? new Date(millis).toISOString().slice(0, 19).replace("T", " ") : "–");

function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    element.setAttribute(name, value);
  }
  element.append(...children);
  return element;
}

function createHtml(tag, attributes, ...children) {
  return populateElement(document.createElement(tag), attributes, children);
}

function createSvg(tag, attributes, ...children) {
  return populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

async function fetchJson(path) {
  const headers = { Authorization: `Bearer ${encodeURIComponent(sessionStorage.token)}` };
  const response = await fetch(`status/${path}`, { headers });
  if (response.status === 401) signOut();
  const body = await response.json();
  if (!response.ok) throw new Error(body.message);
  return body;
}

const fetchTableView = (tableName, view) => fetchJson(`tables/${encodeURIComponent(tableName)}/${view}`);

/** Defines a column of an HTML table. `renderCell` maps a row to a string or an element. */
const defineColumn = (heading, className, renderCell) => ({ heading, className, renderCell });

function createHtmlTable(columns, rows) {
  const headerCells = columns.map((column) => createHtml("th", { class: column.className }, column.heading));
  const htmlTable = createHtml("table", {}, createHtml("tr", {}, ...headerCells));
  for (const row of rows) {
    const cells = columns.map((column) => createHtml("td", { class: column.className }, column.renderCell(row)));
    htmlTable.append(createHtml("tr", {}, ...cells));
  }
  return htmlTable;
}

const createCaption = (text) => createHtml("p", { class: "muted" }, text);
const createErrorCount = (count) => createHtml("span", { class: count ? "error" : "" }, formatCount(count));
const getListedSource = (table) => (table.source?.is_known ? table.source : undefined);

function createTableLink({ name }) {
  const ariaAttributes = name === getSelectedTableName() ? { "aria-current": "true" } : {};
  return createHtml("a", { href: `#${encodeURIComponent(name)}`, ...ariaAttributes }, name);
}

function renderRefreshStatus(table) {
  return table.error ? createHtml("span", { class: "error" }, "failing") : (table.schedule ?? "–");
}

const OVERVIEW_COLUMNS = [
  defineColumn("Table", "", createTableLink),
  defineColumn("Refresh", "", renderRefreshStatus),
  defineColumn("Last load (UTC)", "time", (table) => formatTime(table.loads?.last?.time)),
  defineColumn("Its rows", "number", (table) => formatCount(table.loads?.last?.rows)),
  defineColumn("Its files", "number", (table) => formatCount(table.loads?.last?.files)),
  defineColumn("All files", "number", (table) => formatCount(table.loads?.total.files)),
  defineColumn("Backlog", "number", (table) => formatCount(getListedSource(table)?.backlog.count)),
  defineColumn("Failed", "number", (table) => createErrorCount(table.loads?.failed.count)),
  defineColumn("Modified", "number", (table) => createErrorCount(getListedSource(table)?.modified.count)),
];
const PATH_COLUMN = defineColumn("File", "path", (file) => file.path);
const REASON_COLUMN = defineColumn("Reason", "reason", (file) => file.reason ?? "");
const TIME_COLUMN = defineColumn("When (UTC)", "time", (file) => formatTime(file.time));
const SEARCH_RESULT_COLUMNS = [
  PATH_COLUMN,
  defineColumn("Status", "", (file) => file.status),
  defineColumn("Rows", "number", (file) => formatCount(file.rows)),
  TIME_COLUMN,
  REASON_COLUMN,
];

/** Renders `fileList` in the element `elementId`. An undefined `fileList` is shown as unknown. */
function renderFileList(elementId, title, fileList, columns, caption = "") {
  const heading = `${title}: ${fileList ? formatCount(fileList.count) : "unknown"}`;
  const children = [createHtml("h3", {}, heading), createCaption(caption)];
  if (fileList?.count) {
    children.push(createHtmlTable(columns, fileList.files));
  }
  if (fileList?.count > fileList?.files.length) {
    children.push(createCaption(`The first ${fileList.files.length} are shown.`));
  }
  getElement(elementId).replaceChildren(...children);
}

const createChartLabel = (x, y, anchor, text) => createSvg("text", { x, y, "text-anchor": anchor }, text);

function createGridLine(y, value) {
  return [
    createSvg("line", { x1: CHART.left, x2: CHART.width, y1: y, y2: y }),
    createChartLabel(CHART.left - 6, y + 4, "end", value.toLocaleString("en", { notation: "compact" })),
  ];
}

function formatBucketWidth(widthMillis) {
  const [unit, unitSeconds] = SECONDS_BY_UNIT.find(([, seconds]) => widthMillis >= seconds * 1000);
  const unitCount = Math.round(widthMillis / 1000 / unitSeconds);
  return unitCount === 1 ? unit : `${unitCount} ${unit}s`;
}

/** Returns a bar chart of loads over time. `metric` is "rows" or "files". */
function createLoadChart(metric, { bars, bar_length: bucketWidthMillis }) {
  const endTime = bars.at(-1).time + bucketWidthMillis;
  const startTime = Math.min(bars[0].time, endTime - CHART.minBarCount * bucketWidthMillis);
  const maxValue = Math.max(1, ...bars.map((bar) => bar[metric]));
  const baselineY = CHART.height - CHART.bottom;
  const pixelsPerMilli = (CHART.width - CHART.left) / (endTime - startTime);
  const title = `Loaded ${metric} per ${formatBucketWidth(bucketWidthMillis)}`;
  const chart = createSvg("svg", { viewBox: `0 0 ${CHART.width} ${CHART.height}`, role: "img", "aria-label": title });
  chart.append(...createGridLine(baselineY, 0), ...createGridLine(CHART.top, maxValue));
  for (const bar of bars) {
    const x = CHART.left + (bar.time - startTime) * pixelsPerMilli;
    const width = bucketWidthMillis * pixelsPerMilli * 0.8;
    const height = Math.max(1, (bar[metric] / maxValue) * (baselineY - CHART.top));
    const tooltip = createSvg("title", {}, `${formatTime(bar.time)}: ${formatCount(bar[metric])} ${metric}`);
    chart.append(createSvg("rect", { x, y: baselineY - height, width, height }, tooltip));
  }
  chart.append(
    createChartLabel(CHART.left, CHART.height - 4, "start", formatTime(startTime)),
    createChartLabel(CHART.width, CHART.height - 4, "end", formatTime(endTime)),
  );
  return createHtml("div", {}, createHtml("h3", {}, title), chart);
}

function renderPage() {
  const overview = tablesByName.size
    ? createHtmlTable(OVERVIEW_COLUMNS, tablesByName.values())
    : createCaption("You have the SELECT privilege on no table.");
  getElement("tables").replaceChildren(overview);
  const selectedTable = tablesByName.get(getSelectedTableName());
  getElement("detail").hidden = !selectedTable;
  if (selectedTable) renderTableDetail(selectedTable);
}

function renderTableDetail(table) {
  const { name, loads, source, error, fetchError } = table;
  getElement("table-name").textContent = name;
  getElement("table-error").textContent = error ?? fetchError ?? "";
  const charts = loads?.bars.length ? [createLoadChart("rows", loads), createLoadChart("files", loads)] : [];
  getElement("charts").replaceChildren(...charts);
  const listedSource = getListedSource(table);
  renderFileList("failed", "Failed files", loads?.failed, [PATH_COLUMN, TIME_COLUMN, REASON_COLUMN]);
  renderFileList("modified", "Modified files", listedSource?.modified, [PATH_COLUMN, REASON_COLUMN]);
  renderFileList("backlog", "Backlog", listedSource?.backlog, [PATH_COLUMN, REASON_COLUMN], source?.basis);
}

/** Fetches the details of each table in `queue`, which concurrent calls share. */
async function fetchTableDetails(queue) {
  while (queue.length > 0) {
    const table = queue.shift();
    try {
      table.loads = await fetchTableView(table.name, "loads");
      table.source = await fetchTableView(table.name, "source");
    } catch (error) {
      table.fetchError = error.message;
    }
    renderPage();
  }
}

async function refreshTables() {
  const { user, tables } = await fetchJson("tables");
  tablesByName = new Map(tables.map((table) => [table.name, table]));
  getElement("user").textContent = user;
  setSignedIn(true);
  renderPage();
  const queue = [...tablesByName.values()];
  await Promise.all(Array.from({ length: MAX_CONCURRENT_REQUESTS }, () => fetchTableDetails(queue)));
}

async function searchFiles() {
  const searchTerm = encodeURIComponent(getElement("search-term").value);
  const matchingFiles = await fetchTableView(getSelectedTableName(), `files?name=${searchTerm}`);
  renderFileList("search-results", "Matches in the load history", matchingFiles, SEARCH_RESULT_COLUMNS);
}

function showSelectedTable() {
  getElement("search-results").replaceChildren();
  renderPage();
}

function setSignedIn(isSignedIn) {
  getElement("sign-in").hidden = isSignedIn;
  getElement("account").hidden = !isSignedIn;
  document.querySelector("main").hidden = !isSignedIn;
}

function signIn() {
  sessionStorage.token = getElement("token").value.trim();
  getElement("token").value = "";
  return refreshTables();
}

function signOut() {
  sessionStorage.clear();
  tablesByName = new Map();
  setSignedIn(false);
}

/** Returns an event handler that runs `action` instead of the default action, and displays its error. */
function createEventHandler(action) {
  return async (event) => {
    event?.preventDefault();
    getElement("page-error").textContent = "";
    try {
      await action();
    } catch (error) {
      getElement("page-error").textContent = error.message;
    }
  };
}

getElement("sign-in").onsubmit = createEventHandler(signIn);
getElement("search").onsubmit = createEventHandler(searchFiles);
getElement("refresh").onclick = createEventHandler(refreshTables);
getElement("sign-out").onclick = createEventHandler(signOut);
window.onhashchange = createEventHandler(showSelectedTable);
createEventHandler(sessionStorage.token ? refreshTables : signOut)();
