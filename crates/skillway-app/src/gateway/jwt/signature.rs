//! Reading a JSON Web Token, and checking its signature.

use aws_lc_rs::signature::{ECDSA_P521_SHA512_FIXED, UnparsedPublicKey};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::jwk::{AlgorithmParameters, EllipticCurve, Jwk, KeyAlgorithm};
use jsonwebtoken::{Algorithm, DecodingKey};
use serde_json::{Value, json};

/// A token of which nothing has been checked.
pub(super) struct Token<'a> {
    pub header: Value,
    pub claims: Value,
    signed: &'a str,
    signature: &'a str,
}

impl<'a> Token<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (signed, signature) = text.rsplit_once('.')?;
        let (header, claims) = signed.split_once('.')?;
        let object = |part: &str| {
            serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(part).ok()?).ok().filter(Value::is_object)
        };
        let token = Self { header: object(header)?, claims: object(claims)?, signed, signature };
        // `crit` names extensions that a reader must understand, and we know none (RFC 7515, section 4.1.11).
        let is_known = token.algorithm() == "ES512" || token.algorithm().parse::<Algorithm>().is_ok();
        (is_known && token.header.get("crit").is_none()).then_some(token)
    }

    pub fn algorithm(&self) -> &str {
        self.header["alg"].as_str().unwrap_or_default()
    }

    pub fn is_signed_by(&self, key: &Jwk) -> bool {
        let verified = match self.algorithm().parse::<Algorithm>() {
            Ok(algorithm) if key.common.key_algorithm.is_none_or(|own| json!(own) == self.algorithm()) => {
                let key = DecodingKey::from_jwk(key).ok().filter(|key| key.family().algorithms().contains(&algorithm));
                key.and_then(|key| {
                    jsonwebtoken::crypto::verify(self.signature, self.signed.as_bytes(), &key, algorithm).ok()
                })
            }
            Ok(_) => None,
            Err(_) => self.is_signed_with_es512(key),
        };
        verified == Some(true)
    }

    /// jsonwebtoken does not have this algorithm.
    fn is_signed_with_es512(&self, key: &Jwk) -> Option<bool> {
        const COORDINATE_BYTES: usize = 66;
        const UNCOMPRESSED_POINT: u8 = 4;
        let AlgorithmParameters::EllipticCurve(point) = &key.algorithm else { return None };
        let is_for_it = point.curve == EllipticCurve::P521
            && key.common.key_algorithm.is_none_or(|own| own == KeyAlgorithm::UNKNOWN_ALGORITHM);
        // Some issuers leave out a coordinate's leading zero byte.
        let coordinate = |text: &str| {
            let bytes = BASE64_URL_SAFE_NO_PAD.decode(text).ok()?;
            Some([vec![0; COORDINATE_BYTES.checked_sub(bytes.len())?], bytes].concat())
        };
        let public = [vec![UNCOMPRESSED_POINT], coordinate(&point.x)?, coordinate(&point.y)?].concat();
        let signature = BASE64_URL_SAFE_NO_PAD.decode(self.signature).ok()?;
        Some(
            is_for_it
                && UnparsedPublicKey::new(&ECDSA_P521_SHA512_FIXED, public)
                    .verify(self.signed.as_bytes(), &signature)
                    .is_ok(),
        )
    }
}
