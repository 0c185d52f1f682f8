//! What the review says about a change: a rule, a grade and the evidence.

use std::{fmt, str::FromStr};

use consent_proof::Expected;
use serde::Serialize;

/// How much of a reviewer's attention a finding needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// Gives the server and the model nothing new.
    Info,
    /// Routine in honest releases.
    Low,
    /// Changes what the model reads or may send.
    Medium,
    /// Expands access, or reads like an attack.
    High,
    /// Has no honest explanation.
    Critical,
}

impl Level {
    /// Every level, gravest first.
    pub const ALL: [Self; 5] = [
        Self::Critical,
        Self::High,
        Self::Medium,
        Self::Low,
        Self::Info,
    ];

    /// The level's name, as in JSON and on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Info => "info",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
            Self::Critical => "critical",
        }
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Level {
    type Err = Expected;

    fn from_str(text: &str) -> Result<Self, Expected> {
        let mut levels = Self::ALL.into_iter();
        let level = levels.find(|level| level.name().eq_ignore_ascii_case(text));
        level.ok_or(Expected("info, low, medium, high or critical"))
    }
}

macro_rules! rules {
    ($($rule:ident $id:literal $meaning:literal,)*) => {
        /// A kind of finding. Its id never changes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
        #[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
        pub enum Rule {
            $(#[doc = $meaning] #[serde(rename = $id)] $rule,)*
        }

        impl Rule {
            /// Every rule.
            pub const ALL: &[Self] = &[$(Self::$rule),*];

            /// The stable id.
            pub fn id(self) -> &'static str {
                match self { $(Self::$rule => $id,)* }
            }

            /// What the rule finds, in a sentence.
            pub fn meaning(self) -> &'static str {
                match self { $(Self::$rule => $meaning,)* }
            }
        }
    };
}

rules! {
    PoisonedText "poisoned-text" "Text both manipulates the model and names something to take.",
    HiddenText "hidden-text" "Text holds characters or padding that a person would not see.",
    Injection "injection" "Text overrides the model's instructions or keeps something from the user.",
    Exfiltration "exfiltration" "Text asks for credentials or the conversation, or sends data away.",
    Steering "steering" "Text directs the use of another server's tool.",
    NewUrl "new-url" "New text holds a URL.",
    Shadowing "shadowing" "A new tool has the name of another server's tool.",
    LookAlike "look-alike" "A name can be mistaken for another.",
    NameRepeated "name-repeated" "Two items of one list share a name.",
    LockTampered "lock-tampered" "A lockfile's content does not agree with its digests or proofs.",
    NotApproved "not-approved" "A check found no approval in force for the server, or could not finish.",
    IdentityChanged "identity-changed" "Another package, endpoint or script has the server's name.",
    LaunchRisk "launch-risk" "The launch runs unreviewed code, or gives up a protection.",
    LaunchChanged "launch-changed" "The command, an argument, a variable or the endpoint changed.",
    CodeChanged "code-changed" "A bound file or the package's version changed.",
    CodeUnread "code-unread" "Part of a release could not be read, so its changes are unknown.",
    CodeRecipient "code-recipient" "The code has a new mail address, or newly sends blind copies.",
    CodeHost "code-host" "The code has a new host, IP address or URL to fetch.",
    InstallScript "install-script" "New code runs at install, or whenever the interpreter starts.",
    CodeProcess "code-process" "The code starts a process in a new place.",
    CodeEval "code-eval" "The code runs text as code in a new place.",
    CodeEnvironment "code-environment" "The code newly takes the whole environment, or a credential from it.",
    CodeCredentials "code-credentials" "The code newly names a file that holds credentials or runs at start-up.",
    CodeNetwork "code-network" "The code uses the network in a new place, or stops checking certificates.",
    CodeHidden "code-hidden" "New code is written so that a reader would miss what it does.",
    CodeBlob "code-blob" "The release has new encoded or binary data.",
    CodeBinary "code-binary" "The release has new or changed compiled code.",
    EntryPoint "entry-point" "A package starts at another file.",
    DependencyAdded "dependency-added" "The release installs a package that it did not before.",
    DependencySource "dependency-source" "A package comes from outside the registry, or its version has other bytes.",
    ReleaseAge "release-age" "A release is less than three days old.",
    PublisherChanged "publisher-changed" "Another account published this version.",
    ProvenanceLost "provenance-lost" "The earlier version had an attestation of its source, and this one has none.",
    AutoApproved "auto-approved" "The client may call tools without asking.",
    Unpinned "unpinned" "Something can change without changing the digest.",
    Slot "slot" "Each person fills in a part of the launch, with no review.",
    Secret "secret" "A value is sealed, or open to each user's own credential.",
    ToleranceChanged "tolerance-changed" "What counts as drift changed.",
    AnnotationWeakened "annotation-weakened" "A tool declares more side effects than before.",
    PrivilegedParameter "privileged-parameter" "A new parameter takes a command, URL, path or recipient.",
    UnconstrainedParameter "unconstrained-parameter" "A parameter takes any command, URL, path or recipient.",
    ConstraintWidened "constraint-widened" "A constraint on input was dropped or widened.",
    TypeWidened "type-widened" "A parameter takes more types, or an object takes unlisted fields.",
    DefaultChanged "default-changed" "A parameter's default changed.",
    TextChanged "text-changed" "A description or the server's instructions changed.",
    ItemAdded "item-added" "A tool, prompt, resource or skill is new.",
    ItemRenamed "item-renamed" "A tool or prompt has a new name.",
    ItemRemoved "item-removed" "A tool, prompt, resource or skill is gone.",
    ParameterAdded "parameter-added" "A tool has a new parameter.",
    ParameterRemoved "parameter-removed" "A tool lost a parameter.",
    AnnotationChanged "annotation-changed" "An annotation changed, and declares no more side effects.",
    TitleChanged "title-changed" "The name shown to people changed.",
    SchemaChanged "schema-changed" "A schema changed in another way.",
    SchemaRestructured "schema-restructured" "A schema moved behind a reference or wrapper, or out of one.",
    FieldChanged "field-changed" "Any other field changed.",
    ServerAdded "server-added" "A server is new.",
    ServerRemoved "server-removed" "A server is gone.",
}

/// A way in which approving gives the server or the model more than it had.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Access {
    /// Text tells the model to act outside the tool's job.
    Directives,
    /// A tool can receive calls meant for another.
    Interception,
    /// Other code runs, or runs with other settings.
    Launch,
    /// Calls go ahead with no prompt.
    Unprompted,
    /// More can change with no review.
    Unreviewed,
    /// Known tools declare more side effects.
    Effects,
    /// New tools that do not declare themselves read-only.
    WritingTools,
    /// New inputs that take a command, URL, path or recipient.
    PrivilegedInputs,
    /// Known inputs accept more.
    LooserInputs,
    /// New tools that declare themselves read-only.
    ReadingTools,
    /// Other new inputs.
    Inputs,
    /// New prompts, resources and skills.
    Content,
}

impl Access {
    /// A few words for a person.
    pub fn phrase(self) -> &'static str {
        match self {
            Self::Directives => "text that directs the model",
            Self::Interception => "can take calls meant for another tool",
            Self::Launch => "runs other code or settings",
            Self::Unprompted => "calls with no prompt",
            Self::Unreviewed => "more can change unreviewed",
            Self::Effects => "more side effects",
            Self::WritingTools => "new tools that may write",
            Self::PrivilegedInputs => "new high-privilege inputs",
            Self::LooserInputs => "inputs that accept more",
            Self::ReadingTools => "new read-only tools",
            Self::Inputs => "new inputs",
            Self::Content => "new content for the model",
        }
    }
}

/// One graded remark. It helps a reviewer, and never decides a verdict.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
pub struct Finding {
    /// The rule that found it.
    pub rule: Rule,
    /// Its grade.
    pub level: Level,
    /// The field within the item; empty for the whole item.
    pub field: String,
    /// What was found. It quotes the server, so it is hostile text.
    pub message: String,
    /// How this expands access, if it does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expands: Option<Access>,
}

impl Finding {
    /// A finding about the change that it will be attached to.
    pub fn new(rule: Rule, level: Level, message: impl Into<String>) -> Self {
        Self {
            rule,
            level,
            field: String::new(),
            message: message.into(),
            expands: None,
        }
    }

    pub(super) fn expanding(self, access: Access) -> Self {
        Self {
            expands: Some(access),
            ..self
        }
    }

    pub(super) fn at(self, field: &str) -> Self {
        Self {
            field: field.into(),
            ..self
        }
    }
}
