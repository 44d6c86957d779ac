# Material for long chats, written by a model. A fact is [who says it, the turn before it, the fact,
# a later question]. Questions range from sharing the fact's words to sharing none of them.
facts:
  - [user, "How did the weekend go?", "We finally adopted a greyhound, and the kids named her Biscuit.", "What is the name of the dog we adopted?"]
  - [user, "Which locker did the gym give you?", "Number 214, right by the showers, and it sticks a bit.", "Which gym locker is mine?"]
  - [assistant, "The sourdough came out flat again.", "Try proofing it at 24 degrees for five hours before it goes in the fridge.", "How long did you say I should proof the dough?"]
  - [user, "Is anything new with your family?", "My sister Ilse is moving to Tallinn in March for a job at the port.", "Where did my sister move?"]
  - [user, "Do you avoid any foods?", "Walnuts make my throat swell, so I carry a pen for it.", "What am I allergic to?"]
  - [user, "What did the mechanic say?", "The clutch is worn, and replacing it will cost 870 euros.", "How much was the quote for the car repair?"]
  - [assistant, "I need something to read on the train.", "You might like The Salt Ledger, a slow novel about a lighthouse keeper's accounts.", "Which novel did you recommend for the train?"]
  - [user, "When did you start playing?", "I picked up the cello at nine, because my grandfather left me his.", "Who gave me my cello?"]
  - [user, "Have you booked the trip yet?", "Yes, we fly to Porto on the 14th of May and come back on the 22nd.", "When are we flying to Portugal?"]
  - [user, "What colour did you settle on for the hallway?", "A dusty green called Lichen, two coats.", "What did I paint the hallway with?"]
  - [user, "How is work?", "I was promoted to shift supervisor at the bottling plant last Tuesday.", "When did I get my promotion?"]
  - [assistant, "My tomato leaves are curling.", "That is usually uneven watering, so mulch them with straw and water every second morning.", "What was your advice about the tomatoes?"]
  - [user, "Did you see the doctor?", "She put me on 50 micrograms of levothyroxine, to take before breakfast.", "What dose of medicine did the doctor prescribe?"]
  - [user, "You sound tired.", "I ran the Harbour Half on Sunday and finished in one hour fifty-two.", "What was my time in the half marathon?"]
  - [user, "Who is coming to the wedding?", "About sixty people, and my cousin Teodor will be the one giving the toast.", "Who gives the speech at the wedding?"]
  - [user, "What are you making in the pottery class?", "A teapot with a crooked spout, which I want to give to my neighbour Wanda.", "Who is the teapot meant for?"]
  - [assistant, "I keep forgetting vocabulary.", "Review twenty cards each evening, and retire a card once you get it right five times running.", "How many flashcards a day did you suggest?"]
  - [user, "Is the flat sorted out?", "The landlord agreed to 940 a month if we sign for two years.", "How much is my rent?"]
  - [user, "What was your first job?", "I sorted parcels at night in a depot outside Leeds.", "Where did I work when I was starting out?"]
  - [user, "How is your son doing?", "Milo broke his wrist falling off a skateboard, and the cast stays on for six weeks.", "How did Milo get injured?"]
  - [user, "Any plans for the spring?", "I signed up to volunteer at the hedgehog shelter every other Saturday.", "Where do I do my volunteering?"]
  - [assistant, "The bike chain keeps slipping.", "Measure it first: past 0.75 percent of stretch, the cassette has to be replaced as well.", "At what point does the cassette need replacing?"]
  - [user, "What is the wifi called at the cabin?", "It is Pinecone5, and the sticker is under the kettle.", "Remind me of the cabin's wifi."]
  - [user, "Did the concert live up to it?", "The Marrow Sisters played three encores, and I caught a drumstick.", "Which band did I see live?"]
  - [user, "Why did you give up coffee?", "It gave me palpitations during the exams in 2019, and I never went back.", "Why don't I drink coffee?"]
  - [user, "What are you saving for?", "A second-hand camper van, and I have put aside 6,200 so far.", "How much have I saved for the van?"]
  - [assistant, "We need a name for the quiz team.", "How about Les Quizerables, since half of you sing in the choir?", "What name did you propose for our quiz team?"]
  - [user, "How did the interview go?", "They asked me to design a queue for a hospital pharmacy, and I froze for a minute.", "What was I asked in my interview?"]
  - [user, "Is your mother keeping well?", "She turns eighty on the ninth of October, and wants no party at all.", "When is my mum's birthday?"]
  - [user, "What did you plant along the fence?", "Three blackcurrant bushes and a quince that looks half dead.", "Which fruit grows by my fence?"]
  - [user, "Did you enjoy the museum?", "I spent two hours in the room of Korean celadon and skipped all the rest.", "What did I like most at the museum?"]
  - [assistant, "I cannot fall asleep before two.", "Get ten minutes of daylight right after waking, and keep the bedroom at 18 degrees.", "What temperature did you recommend for sleeping?"]
  - [user, "Who taught you to swim?", "An old lifeguard called Mr Okafor, in a lake that was far too cold.", "Who was my swimming teacher?"]
  - [user, "What happened with the insurance?", "They rejected the claim for the flooded cellar, reference KD-77310.", "What is the reference of my insurance claim?"]
  - [user, "Have you tried anything new lately?", "I went bouldering with Priya and could not lift my arms the next day.", "Who did I go climbing with?"]
  - [user, "Which course did you choose?", "Evening Portuguese at the library, on Wednesdays at seven.", "On which day is my language class?"]
  - [assistant, "The photos from the hike are all blurry.", "Keep the shutter at 1/250 or faster, and let the ISO rise instead.", "Which shutter speed should I use for photographs?"]
  - [user, "How is the thesis going?", "My supervisor wants the chapter on salt marshes rewritten by the end of January.", "What is the deadline for rewriting the chapter?"]
  - [user, "Did you find the ring?", "It was in the pocket of my winter coat the whole time.", "Where had I lost my ring?"]
  - [user, "What are you cooking for the guests?", "A mushroom pie, because Henrik has stopped eating meat.", "Which of my friends is a vegetarian?"]
  - [user, "What scares you most?", "Deep water at night, ever since a ferry I was on lost power.", "What am I afraid of?"]
  - [assistant, "The meeting always runs over.", "Put the decisions first on the agenda and give each of them eight minutes.", "What did you tell me about keeping meetings short?"]
  - [user, "Which team do you follow?", "Tranmere, like my father, and it has brought us nothing but grief.", "Which football club do I support?"]
  - [user, "How was the move?", "The piano would not go up the stairs, so it lives in Greta's garage now.", "Where is the piano being stored?"]
  - [user, "Did you get the glasses?", "Yes, and the left eye has gone to minus 3.25.", "What is my prescription for the left eye?"]
  - [user, "What did your daughter want for her birthday?", "A telescope, so that she can see the rings of Saturn.", "What present did my daughter ask for?"]
  - [assistant, "There is mould behind the wardrobe.", "Move it ten centimetres off the wall and wipe the patch with white vinegar.", "How was I supposed to clean the mould?"]
  - [user, "How did the market stall do?", "I sold 43 jars of plum chutney and not one of the marmalade.", "How many jars did I sell at the market?"]
  - [user, "Wie war der Umzug?", "Die Rechnungen der Spedition liegen in der blauen Mappe im Keller.", "Wo liegt die Rechnung vom Umzug?"]
  - [user, "Was macht dein Bruder?", "Er eröffnet im Juni eine Bäckerei in Kassel.", "In welcher Stadt ist die Bäckerei meines Bruders?"]
  - [user, "最近有什么新鲜事？", "我把备用钥匙放在楼下花店的王阿姨那里了。", "我的备用钥匙在哪里？"]
  - [user, "週末は何をしましたか。", "祖母と一緒に金沢で陶器の茶碗を買いました。", "茶碗はどこで買いましたか？"]
  - [user, "Как прошёл отпуск?", "Мы жили в маленькой гостинице у маяка в Светлогорске.", "Где была наша гостиница?"]
  - [user, "วันหยุดไปไหนมา", "ฉันฝากแมวไว้ที่บ้านป้าสมศรีในเชียงใหม่", "ฉันฝากแมวไว้ที่ไหน"]

# Small talk uses the facts' own subjects, so that each question has many false matches.
subjects: [the dog, the gym, the dough, my sister, the car, the train, a novel, the cello, the trip,
  the hallway, work, the tomatoes, the doctor, the marathon, the wedding, the pottery class, the flat,
  my son, the shelter, the bike, the cabin, the concert, coffee, the van, the quiz, the interview,
  my mother, the fence, the museum, the bedroom, swimming, the insurance, climbing, the library,
  the photos, the thesis, the guests, the meeting, football, the piano, my daughter, the market,
  the garden, the kitchen, the neighbours, the weather, the commute, the choir, the budget, the attic,
  the laundry, the podcast, the dentist, the newsletter, the balcony, the recipe, the tax return]
times: [on Monday, last week, this morning, yesterday, over the weekend, in the spring, after dinner,
  before work, all month, the other day, at lunch, late last night, since January, during the holidays]
feelings: [relieved, restless, hopeful, annoyed, proud, worried, amused, worn out, curious, calm,
  guilty, cheerful, impatient, grateful, puzzled, nervous, stubborn, sentimental]
doings: [making a list, asking a friend, sleeping on it, setting a reminder, starting small,
  writing it down, taking a walk, comparing prices, calling ahead, clearing an afternoon, saying no,
  reading up on it, borrowing one first, keeping a diary, splitting the job, waiting a week]
user:
  - "I was thinking about {subject} {time}, and it left me {feeling}."
  - "Honestly, {subject} takes more of my time than {other} ever did."
  - "Somebody asked me about {subject} {time} and I had no good answer."
  - "I tried {doing} {time}, which helped with {subject} a little."
  - "Between {subject} and {other} I have been rather {feeling}."
  - "Nothing much has changed with {subject}, though I keep meaning to get to it."
  - "Do you think {doing} would make {subject} any easier?"
  - "My plan is to deal with {subject} first and leave {other} for later."
  - "It is funny how {feeling} I get whenever {subject} comes up."
  - "We talked over {subject} at home {time} and got nowhere."
  - "I would like one quiet day without a thought of {subject}."
  - "A colleague swears by {doing}, but she has never had to think about {subject}."
assistant:
  - "It makes sense to feel {feeling} about {subject}, with so much else going on."
  - "Many people find that {doing} takes the pressure off."
  - "What would a good week look like, as far as {subject} goes?"
  - "You could try {doing} and see whether {subject} feels lighter afterwards."
  - "It sounds as if {subject} matters more to you than {other} at the moment."
  - "There is no need to settle {subject} today, and {doing} costs nothing."
  - "You mentioned {other} too, and the two may be connected."
  - "How did you feel about {subject} {time}?"
  - "Give yourself some credit, since {subject} is not a small thing."
  - "If {doing} does not help, we can look at {subject} from another side."
