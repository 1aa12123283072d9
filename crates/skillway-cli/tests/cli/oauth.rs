//! Skillway as an OAuth resource server.

use std::time::SystemTime;

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::{Value, json};
use skillway_testkit::{Client, Era, Home, Listening, Pages, eventually};

use crate::access::{COMMON_ROUTES, ROUTES_OF_B, team};
use crate::{each, listening, ok, request, token};

const URL: &str = "https://tools.example";

struct Key(&'static str, EncodingKey);

impl Key {
    fn new(id: &'static str) -> Self {
        let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
        Self(id, EncodingKey::from_ec_der(pair.to_pkcs8v1().unwrap().as_ref()))
    }

    fn publish(&self, issuer: &Pages) {
        let mut key = json!(Jwk::from_encoding_key(&self.1, Algorithm::ES256).unwrap());
        key["kid"] = self.0.into();
        issuer.put("/keys", json!({"keys": [{"kty": "unheard-of"}, key]}).to_string());
    }

    /// A good token for `b`, but for `changes`. A null removes a claim.
    fn sign(&self, issuer: &Pages, changes: Value) -> String {
        let mut claims = json!({"iss": issuer.url("/team"), "sub": "ada", "aud": URL, "exp": now() + 600, "scope": "openid tools:b"});
        let fields = claims.as_object_mut().unwrap();
        fields.extend(changes.as_object().unwrap().clone());
        fields.retain(|_, value| !value.is_null());
        let mut header = Header::new(if self.0 == "shared" { Algorithm::HS256 } else { Algorithm::ES256 });
        header.kid = Some(self.0.to_owned());
        jsonwebtoken::encode(&header, &claims, &self.1).unwrap()
    }
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

fn start() -> (Home, Pages, Listening) {
    let home = team();
    let issuer = Pages::start();
    issuer.put(
        "/team/.well-known/openid-configuration",
        json!({"issuer": issuer.url("/team"), "jwks_uri": issuer.url("/keys")}).to_string(),
    );
    home.configure(&format!(
        "[http]\nurl = '{URL}'\n[http.oauth]\nissuer = '{}'\n[http.oauth.scopes]\n\
         'tools:a' = {{ workspaces = ['a'] }}\n'tools:b' = {{ workspaces = ['b'] }}\n'tools:read' = {{ workspaces = '*', read_only = true, claim = 'read' }}",
        issuer.url("/team")
    ));
    let server = listening(&home, &["--surface", "direct"]);
    (home, issuer, server)
}

#[test]
fn every_route_is_tried_with_each_kind_of_bad_token() {
    let (home, issuer, server) = start();
    let key = Key::new("one");
    key.publish(&issuer);
    let good = key.sign(&issuer, json!({}));
    let changes = [
        json!({"exp": now() - 60}),
        json!({"exp": null}),
        json!({"nbf": now() + 600}),
        json!({"sub": null}),
        json!({"aud": "https://other.example"}),
        json!({"aud": format!("{URL}/workspaces/a/mcp")}),
        json!({"aud": null}),
        json!({"iss": "https://other.example"}),
        json!({"iss": null}),
    ];
    let mut bad: Vec<String> = changes.into_iter().map(|change| key.sign(&issuer, change)).collect();
    bad.extend(
        [Key::new("one"), Key::new("two"), Key("shared", EncodingKey::from_secret(&[7; 32]).unwrap())]
            .map(|key| key.sign(&issuer, json!({}))),
    );
    // Its header says {"alg":"none"}.
    bad.push(format!("eyJhbGciOiJub25lIn0.{}.", good.split('.').nth(1).unwrap()));
    let other = key.sign(&issuer, json!({"scope": "tools:a"}));
    let unscoped = key.sign(&issuer, json!({"scope": "tools:bb"}));

    for (method, path) in ROUTES_OF_B.into_iter().chain(COMMON_ROUTES) {
        let answer = |token: Option<&str>| request(method, &server.url(path), token, &[]);
        let pointer = format!(
            r#"resource_metadata="{URL}/.well-known/oauth-protected-resource{path}", scope="tools:a tools:b tools:read""#
        );
        let challenges = |token, status, error: &str| {
            let answer = answer(token);
            let challenge = answer.header("www-authenticate");
            assert!(answer.status == status, "{path} {token:?}: {answer:?}");
            assert!(challenge.contains(error), "{path} {token:?}: {answer:?}");
            assert!(challenge.ends_with(&pointer), "{path} {token:?}: {answer:?}");
        };
        assert_eq!(answer(Some(&good)).status, 200, "{path}");
        challenges(None, 401, r#"Bearer realm="skillway", resource"#);
        bad.iter().for_each(|token| challenges(Some(token), 401, r#"error="invalid_token""#));
        challenges(Some(&unscoped), 403, r#"error="insufficient_scope""#);
        if ROUTES_OF_B.contains(&(method, path)) {
            let elsewhere = request(
                method,
                &server.url(&path.replace("/b/", "/x/").replace("tides", "x").replace("recipes", "x")),
                Some(&other),
                &[],
            );
            assert!(elsewhere.status > 400, "{path}");
            assert!(
                (elsewhere.status, elsewhere.bytes) == (answer(Some(&other)).status, answer(Some(&other)).bytes),
                "{path}"
            );
        }
    }
    assert!(issuer.requests().iter().filter(|request| request.contains("/keys")).count() < ROUTES_OF_B.len());
    assert_eq!(request("POST", &server.url("/mcp"), Some(&token(&home, "robot")), &[]).status, 200);

    let metadata =
        request("GET", &server.url("/.well-known/oauth-protected-resource/workspaces/b/mcp"), None, &[]).json();
    assert_eq!(
        (&metadata["resource"], &metadata["authorization_servers"]),
        (&json!(format!("{URL}/workspaces/b/mcp")), &json!([issuer.url("/team")]))
    );
}

#[test]
fn scopes_add_up_and_the_history_has_the_subject() {
    let (home, issuer, server) = start();
    let key = Key::new("one");
    key.publish(&issuer);
    let token =
        key.sign(&issuer, json!({"scope": null, "scp": ["read", "tools:b"], "aud": ["x", format!("{URL}/mcp")]}));
    let mut client = Client::at(server.url("/mcp"), &token, Era::Modern);
    assert_eq!(each(&client.result("tools/list", json!({}))["tools"], "name"), ["notes_find", "tides_find", "record"]);
    client.tool("record", json!({}));
    eventually("it is recorded", || ok(&home, "log").stdout.contains("oauth:ada"));
}

#[test]
fn a_time_may_have_a_fraction_of_a_second() {
    let (_home, issuer, server) = start();
    let key = Key::new("one");
    key.publish(&issuer);
    let status = |claims| request("POST", &server.url("/mcp"), Some(&key.sign(&issuer, claims)), &[]).status;
    let later = now() as f64 + 600.5;
    assert_eq!(
        [json!({"exp": later, "nbf": 1.5}), json!({"exp": 1.5}), json!({"nbf": later})].map(status),
        [200, 401, 401]
    );
}

#[test]
fn keys_are_followed_through_a_rotation_and_kept_while_the_issuer_is_down() {
    let (_home, issuer, server) = start();
    let [old, new] = ["old", "new"].map(Key::new);
    let status = |key: &Key| request("POST", &server.url("/mcp"), Some(&key.sign(&issuer, json!({}))), &[]).status;
    assert_eq!(status(&old), 503);
    old.publish(&issuer);
    eventually("the first key is taken", || status(&old) == 200);
    new.publish(&issuer);
    eventually("the next key is taken", || status(&new) == 200);
    issuer.go_down();
    eventually("a fetch fails", || {
        status(&old) == 401 && server.log().iter().filter(|line| line.contains("cannot be fetched")).count() > 1
    });
    assert_eq!(status(&new), 200);
}

#[test]
fn a_scope_that_names_no_workspace_is_reported() {
    let (home, _issuer, _server) = start();
    home.configure("slip = { workspaces = ['c'] }");
    assert!(ok(&home, "serve --check").stderr.contains("the scope `slip` the workspace `c`"));
    home.configure("wide = { workspaces = ['a-*'] }");
    assert!(home.run(&["serve", "--check"]).stderr.contains("must hold whole names"));
}

#[test]
fn a_token_may_be_signed_with_es512() {
    use aws_lc_rs::signature::{ECDSA_P521_SHA512_FIXED_SIGNING, KeyPair};
    use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

    let (_home, issuer, server) = start();
    let encode = |bytes: &[u8]| BASE64_URL_SAFE_NO_PAD.encode(bytes);
    let [own, strangers] = [(); 2].map(|()| EcdsaKeyPair::generate(&ECDSA_P521_SHA512_FIXED_SIGNING).unwrap());
    let (x, y) = own.public_key().as_ref()[1..].split_at(66);
    issuer.put(
        "/keys",
        json!({"keys": [{"kty": "EC", "crv": "P-521", "alg": "ES512", "x": encode(x), "y": encode(y)}]}).to_string(),
    );
    let claims =
        json!({"iss": issuer.url("/team"), "sub": "ada", "aud": [URL], "exp": now() + 600, "scope": "tools:b"});
    let signed = format!("{}.{}", encode(br#"{"alg":"ES512"}"#), encode(claims.to_string().as_bytes()));
    for (key, status) in [(own, 200), (strangers, 401)] {
        let signature = key.sign(&aws_lc_rs::rand::SystemRandom::new(), signed.as_bytes()).unwrap();
        assert_eq!(
            request("POST", &server.url("/mcp"), Some(&format!("{signed}.{}", encode(signature.as_ref()))), &[]).status,
            status
        );
    }
}
