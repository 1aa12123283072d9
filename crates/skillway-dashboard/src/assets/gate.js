// Fetches the page at this address with the dashboard's token, which a navigation cannot carry. See guard.rs.
"use strict";

const launchToken = new URLSearchParams(location.search).get("token");
if (launchToken && location.pathname === "/") {
  localStorage.setItem("token", launchToken);
  location.replace("/");
} else {
  // While this document is still being parsed, so that the page loads, scrolls and fires its events as any other does.
  const request = new XMLHttpRequest();
  request.open("GET", location.href, false);
  request.setRequestHeader("Authorization", `Bearer ${localStorage.getItem("token")}`);
  request.send();
  const isPage = request.getResponseHeader("content-type")?.startsWith("text/html");
  document.write(isPage ? request.responseText : `<plaintext>${request.responseText}`);
}
