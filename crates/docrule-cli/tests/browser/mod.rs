//! Runs a script in a report page, in headless Chromium.

use std::{env, fs, process::Command};

use serde_json::{Value, json};

/// Records script errors, failed loads and blocked requests from the start of the page.
const ERROR_LISTENERS: &str = "<head><script>
    const errors = [];
    addEventListener('error', (event) => errors.push(event.message ?? 'a load failed'), true);
    addEventListener('securitypolicyviolation', (event) => errors.push(event.blockedURI));
</script>";

/// Runs `TEST_SCRIPT` after the page has loaded, and replaces the body with the result as
/// hexadecimal UTF-8, which the DOM dump does not escape.
const SCRIPT_RUNNER: &str = "<script>addEventListener('load', async () => {
    const findAll = (selector) => [...document.querySelectorAll(selector)];
    const getVisibleTexts = (selector) => findAll(selector)
        .filter((element) => element.checkVisibility())
        .map((element) => element.textContent);
    const waitForRender = () => new Promise((resolve) => setTimeout(resolve, 50));
    const clickElement = (selector, text = '') => {
        const target = findAll(selector).find((element) => element.textContent.includes(text));
        target.dispatchEvent(new MouseEvent('click'));
        return waitForRender();
    };
    const enterText = (selector, text) => {
        const input = document.querySelector(selector);
        input.value = text;
        input.dispatchEvent(new Event('input', { bubbles: true }));
    };
    const runTest = async () => { TEST_SCRIPT };
    const value = await runTest().catch((error) => errors.push(String(error)));
    await waitForRender();
    errors.push(...performance.getEntriesByType('resource').map((entry) => entry.name));
    const bytes = new TextEncoder().encode(JSON.stringify({ errors, value }));
    const hexBytes = Array.from(bytes, (byte) => byte.toString(16));
    document.body.textContent = 'RESULT ' + hexBytes.join(' ');
});</script></body>";

/// Opens `page` and returns the value of `script`, the body of an async function that may call the
/// helpers in [`SCRIPT_RUNNER`]. Any script error or attempted request fails the test.
pub fn evaluate_script(page: &str, script: &str) -> Value {
    let directory = tempfile::tempdir().unwrap();
    let page_path = directory.path().join("page.html");
    let instrumented_page = page
        .replacen("<head>", ERROR_LISTENERS, 1)
        .replace("</body>", &SCRIPT_RUNNER.replace("TEST_SCRIPT", script));
    fs::write(&page_path, instrumented_page).unwrap();

    let mut browser = Command::new(env::var_os("CHROMIUM").unwrap_or("chromium".into()));
    browser.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-sync",
        "--disable-background-networking",
        "--disable-component-update",
        "--window-size=1400,900",
        "--virtual-time-budget=5000",
        "--dump-dom",
    ]);
    // Chromium's sandbox does not work for root, and Chromium does not start unless it is disabled.
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::uid(&fs::metadata(&page_path).unwrap()) == 0 {
        browser.arg("--no-sandbox");
    }
    let profile_directory = directory.path().join("profile");
    let output = browser
        .arg(format!("--user-data-dir={}", profile_directory.display()))
        .arg(&page_path)
        .output()
        .expect("no chromium on PATH or in CHROMIUM");

    let mut result = decode_result(&String::from_utf8(output.stdout).unwrap());
    assert_eq!(result["errors"], json!([]));
    result["value"].take()
}

/// Decodes the JSON that [`SCRIPT_RUNNER`] wrote to the body of `dom`.
fn decode_result(dom: &str) -> Value {
    let (_, body) = dom
        .split_once("<body>RESULT")
        .unwrap_or_else(|| panic!("{dom}"));
    let (hex_bytes, _) = body.split_once('<').unwrap();
    let bytes: Vec<u8> = hex_bytes
        .split_whitespace()
        .map(|hex_byte| u8::from_str_radix(hex_byte, 16).unwrap())
        .collect();
    serde_json::from_slice(&bytes).unwrap()
}
