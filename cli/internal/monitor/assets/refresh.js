// Fetches the page again every two seconds while it is in sight, and changes only what differs, so
// that selected text and opened tables stay as they are.

const pause = 2000;
const patience = 15000;

/**
 * @param {Node} shown
 * @param {Node} fresh
 */
function patch(shown, fresh) {
  if (shown.nodeName !== fresh.nodeName) {
    shown.parentNode?.replaceChild(fresh, shown);
  } else if (shown instanceof Element && fresh instanceof Element) {
    patchAttributes(shown, fresh);
    const [old, wanted] = [[...shown.childNodes], [...fresh.childNodes]];
    wanted.forEach((child, i) => (i < old.length ? patch(old[i], child) : shown.append(child)));
    old.slice(wanted.length).forEach((child) => child.remove());
  } else if (shown.nodeValue !== fresh.nodeValue) {
    shown.nodeValue = fresh.nodeValue;
  }
}

/**
 * @param {Element} shown
 * @param {Element} fresh
 */
function patchAttributes(shown, fresh) {
  const names = new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()]);
  names.delete("open");
  for (const name of names) {
    const value = fresh.getAttribute(name);
    if (value === null) {
      shown.removeAttribute(name);
    } else if (value !== shown.getAttribute(name)) {
      shown.setAttribute(name, value);
    }
  }
}

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(patience) });
  if (!response.ok) {
    throw new Error(`the worker answered ${response.status}`);
  }
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  document.title = fresh.title;
  patch(document.body, fresh.body);
}

for (;;) {
  await new Promise((resolve) => setTimeout(resolve, pause));
  if (!document.hidden) {
    await refresh().catch(() => {
      document.title = "Viewfold: no answer";
      document.getElementById("lost")?.removeAttribute("hidden");
    });
  }
}
