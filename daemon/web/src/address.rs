//! The address guard: the model's requests reach only the public internet and the hosts that the owner names.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use reqwest::Url;
use serde::Deserialize;

use crate::error::WebError;

/// The special-purpose blocks, each with the length of its prefix. The last takes in multicast and broadcast.
const RESERVED_V4: &[([u8; 4], u32)] = &[
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    ([100, 64, 0, 0], 10),
    ([127, 0, 0, 0], 8),
    // Azure serves its machines' settings from this public-looking address.
    ([168, 63, 129, 16], 32),
    ([169, 254, 0, 0], 16),
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),
    ([192, 0, 2, 0], 24),
    ([192, 88, 99, 0], 24),
    ([192, 168, 0, 0], 16),
    ([198, 18, 0, 0], 15),
    ([198, 51, 100, 0], 24),
    ([203, 0, 113, 0], 24),
    ([224, 0, 0, 0], 3),
];

/// A name or an address, and a port if only that one is meant.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct AllowedHost {
    host: String,
    port: Option<u16>,
}

impl TryFrom<String> for AllowedHost {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let port = text.rsplit_once(':').and_then(|(_, port)| port.parse().ok());
        let url =
            Url::parse(&format!("http://{text}")).ok().filter(|_| !text.contains(['/', '@', '*', '?', '#']));
        let host =
            url.as_ref().and_then(Url::host_str).ok_or("write a host such as nas.lan or 10.0.0.5:8080")?;
        Ok(Self { host: host.to_owned(), port })
    }
}

impl AllowedHost {
    fn covers(&self, url: &Url) -> bool {
        url.host_str() == Some(&self.host)
            && self.port.is_none_or(|port| url.port_or_known_default() == Some(port))
    }
}

/// Where a request for `url` may connect. The caller must not look the name up again: the answer could differ.
pub(crate) async fn resolve(url: &Url, allowed: &[AllowedHost]) -> Result<Vec<SocketAddr>, WebError> {
    let (host, port) = (url.host_str().unwrap_or(""), url.port_or_known_default().unwrap_or(0));
    let found = tokio::net::lookup_host((host.trim_matches(['[', ']']), port)).await;
    let found: Vec<_> = found.map_err(|source| WebError::Lookup { host: host.into(), source })?.collect();
    match found.iter().map(SocketAddr::ip).find(|address| !is_public(*address)) {
        Some(address) if !allowed.iter().any(|entry| entry.covers(url)) => {
            Err(WebError::Private { host: format!("{host}:{port}"), address })
        }
        _ => Ok(found),
    }
}

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address.to_bits()),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(bits: u32) -> bool {
    RESERVED_V4
        .iter()
        .all(|(start, prefix)| (bits ^ Ipv4Addr::from(*start).to_bits()).leading_zeros() < *prefix)
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let embedded = |high: u16, low: u16| is_public_v4((u32::from(high) << 16) | u32::from(low));
    match address.segments() {
        // NAT64 and 6to4 lead to the IPv4 address that they hold.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => embedded(high, low),
        // Teredo and other protocols' blocks, and those for documentation.
        [0x2001, 0..0x200 | 0xdb8, ..] | [0x3fff, 0..0x1000, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_addresses_on_the_public_internet_pass_however_they_are_wrapped() {
        let private = "0.0.0.0 10.255.0.1 100.64.0.0 100.127.255.255 127.8.8.8 169.254.169.254 172.16.0.0 \
            172.31.255.255 192.168.1.1 198.19.0.1 224.0.0.1 255.255.255.255 168.63.129.16 :: ::1 fe80::1 \
            fd00:ec2::254 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::7f00:1 64:ff9b:1::1 2002:c0a8:101::1 \
            2001::1 2001:db8::1";
        let public = "1.1.1.1 9.255.255.255 11.0.0.0 100.128.0.0 172.15.255.255 172.32.0.0 223.255.255.255 \
            2606:4700::1 2001:4860::1 ::ffff:1.1.1.1 64:ff9b::101:101 2002:101:101::1";
        for (addresses, expected) in [(private, false), (public, true)] {
            for address in addresses.split_whitespace() {
                assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }

    #[test]
    fn an_allowed_host_covers_only_its_own_name_and_port() {
        for (entry, url, expected) in [
            ("NAS.lan", "https://nas.lan:5001/a", true),
            ("nas.lan:80", "http://nas.lan/", true),
            ("nas.lan:80", "https://nas.lan/", false),
            ("nas.lan", "http://nas.lan.example/", false),
            ("nas.lan", "http://nas.lan@other.lan/", false),
            ("[::1]", "http://[0:0::1]:3/", true),
            ("[::1]:2", "http://[::1]:3/", false),
        ] {
            let allowed = AllowedHost::try_from(entry.to_owned()).unwrap();
            assert_eq!(allowed.covers(&url.parse().unwrap()), expected, "{entry} {url}");
        }
        for entry in ["", "*.lan", "http://nas.lan", "10.0.0.0/8"] {
            assert!(AllowedHost::try_from(entry.to_owned()).is_err(), "{entry}");
        }
    }
}
